// pnpm loads this file as its global pnpmfile, inside the sandbox.
//
// pnpm records its store in node_modules, and refuses a node_modules that names another. Code has a private store, so
// this makes pnpm accept the user's store as the same one, and leaves the user's in the record.
// It exports no `hooks`, since pnpm would then add a checksum to the lock file.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const process = require("node:process");

const privateStore = path.join(process.env.XDG_CACHE_HOME ?? "", "pnpm-store");
// ctxbox fills this in with the store that the user's pnpm takes for a new node_modules.
let usersStore = "{store}";

// pnpm compares the two stores with path.relative. Each ends in the store's version, such as v10.
const relative = path.relative;
path.relative = (/** @type {string} */ recorded, /** @type {string} */ used) => {
  const version = path.basename(used);
  if (path.dirname(used) !== privateStore || path.basename(recorded) !== version) return relative(recorded, used);
  if (recorded !== used) usersStore = path.dirname(recorded);
  return "";
};

/** @param {string} folder Where pnpm worked. The record is there, or at the top of its workspace. */
function recordUsersStore(folder) {
  const record = path.join(folder, "node_modules", ".modules.yaml");
  const text = fs.existsSync(record) ? fs.readFileSync(record, "utf8") : "";
  if (text.includes(privateStore)) fs.writeFileSync(record, text.split(privateStore).join(usersStore));
  if (path.dirname(folder) !== folder) recordUsersStore(path.dirname(folder));
}

const flag = process.argv.findIndex((argument) => /^(-C|--dir|--prefix)(=|$)/.test(argument));
const folder = path.resolve(flag < 0 ? "." : (process.argv[flag].split("=")[1] ?? process.argv[flag + 1]));
process.on("exit", () => recordUsersStore(folder));
