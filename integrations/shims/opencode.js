// The ctxbox plugin for OpenCode and Kilo.

import { ask, notes } from "./bridge.js";

/** @typedef {{sessionID: string}} Input */

/** @param {{directory: string}} client */
async function server({ directory }) {
  /** @type {Set<string>} */
  const started = new Set();

  /**
   * @param {string} event
   * @param {Input} input
   * @param {object} output
   */
  async function forward(event, input, output) {
    // A session continued from an earlier process is never announced, so each starts at its first event.
    if (!started.has(input.sessionID)) {
      started.add(input.sessionID);
      await ask("session.created", input.sessionID, directory, {});
    }
    return ask(event, input.sessionID, directory, { input, output });
  }

  return {
    /** @type {(input: Input, output: object) => Promise<void>} */
    "chat.message": async (input, output) => {
      await forward("chat.message", input, output);
    },

    /** @type {(input: Input, output: object) => Promise<void>} */
    "tool.execute.before": async (input, output) => {
      const { deny } = await forward("tool.execute.before", input, output);
      if (deny) throw new Error(deny);
    },

    // The model chooses a command's folder, so a confined shell cannot tell the project from that.
    /** @type {(input: object, output: {env: Record<string, string>}) => Promise<void>} */
    "shell.env": async (_, output) => {
      output.env.CTXBOX_SHELL_PROJECT = directory;
    },

    /** @type {(input: Input, output: {output?: string, content?: object[]}) => Promise<void>} */
    "tool.execute.after": async (input, output) => {
      const { output: text } = await forward("tool.execute.after", input, output);
      if (text && output.content) output.content = [{ type: "text", text }];
      else if (text) output.output = text;
    },

    /** @type {(input: Input) => Promise<void>} */
    "experimental.session.compacting": async (input) => {
      await forward("experimental.session.compacting", input, {});
    },

    /** @type {(input: Partial<Input>, output: {system: string[]}) => Promise<void>} */
    "experimental.chat.system.transform": async (input, output) => {
      const note = notes.get(input.sessionID ?? "");
      if (note) output.system.push(note);
    },
  };
}

export default { id: "ctxbox", server };
