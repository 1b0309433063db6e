//! The clients, as data. docs/clients.md says which of them were run and which are built from their documentation.

use super::Content::{Hooks, Manifest, Rules, Server, ServerKey, Setting, Shim, Variables};
use super::Moment::{AfterTool, BeforeTool, Compacting, End, Prompt, Start, SubagentDone, ToolFailed};
use super::{Client, Content, Dialect, Moment, Part};

type Paths = &'static [&'static str];
type Events = &'static [(&'static str, Moment)];

const fn part(user: Paths, project: Paths, content: Content) -> Part {
    Part { user, project, content }
}

const COMMAND: &str = r#"{"command": "$PROGRAM", "args": ["serve"]}"#;
const STDIO_COMMAND: &str = r#"{"type": "stdio", "command": "$PROGRAM", "args": ["serve"]}"#;
const MCP_SERVERS: Content = Server { at: "mcpServers", template: COMMAND };
const OPENCODE_SERVER: Content =
    Server { at: "mcp", template: r#"{"type": "local", "command": ["$PROGRAM", "serve"]}"# };
// Many clients give up on a call before our limit on a run, progress or not. Each has its own key and unit for that.
const PATIENT_SERVER: Content =
    Server { at: "mcpServers", template: r#"{"command": "$PROGRAM", "args": ["serve"], "timeout": 660000}"# };
const KIMI_SERVER: &str = r#"{"command": "$PROGRAM", "args": ["serve"], "toolTimeoutMs": 660000}"#;
const OPENCLAW_SERVER: &str = r#"{"command": "$PROGRAM", "args": ["serve"], "requestTimeoutMs": 660000}"#;
const ZCODE_SERVER: &str = r#"{"type": "stdio", "command": "$PROGRAM", "args": ["serve"], "timeoutMs": 660000}"#;
const HERMES_SERVER: &str = r#"{"command": "$PROGRAM", "args": ["serve"], "timeout": 660}"#;
/// Zed allows no more.
const ZED_SERVER: &str = r#"{"command": "$PROGRAM", "args": ["serve"], "timeout": 600}"#;
// Codex also passes a server almost no variables, and the server has to find the same data and policy as the hooks.
const CODEX_SERVER: &str = r#"{"command": "$PROGRAM", "args": ["serve"], "tool_timeout_sec": 660, "env_vars": [
    "CTXBOX_DIR", "CTXBOX_POLICY", "CTXBOX_PROJECT_DIR", "CONTEXT_MODE_DIR", "CONTEXT_MODE_PROJECT_DIR",
    "CTX_FETCH_STRICT", "CLAUDE_CONFIG_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME"]}"#;

const GROUP: &str = r#"{"hooks": [{"type": "command", "command": "$COMMAND"}]}"#;
const NESTED_HOOKS: Content = Hooks { at: "hooks.$EVENT", template: GROUP };
const BARE_HOOKS: Content = Hooks { at: "hooks.$EVENT", template: r#"{"command": "$COMMAND"}"# };
const COPILOT_HOOKS: Content = Hooks { at: "hooks.$EVENT", template: r#"{"type": "command", "bash": "$COMMAND"}"# };
const VERSION_1: Content = Setting { at: "version", value: "1" };

const OPENCODE_SHIM: &str = include_str!("../../../../integrations/shims/opencode.js");
const PI_SHIM: &str = include_str!("../../../../integrations/shims/pi.js");

const CLAUDE_EVENTS: Events = &[
    ("SessionStart", Start),
    ("UserPromptSubmit", Prompt),
    ("PreToolUse", BeforeTool),
    ("PostToolUse", AfterTool),
    ("PostToolUseFailure", ToolFailed),
    ("SubagentStop", SubagentDone),
    ("PreCompact", Compacting),
    ("SessionEnd", End),
];
const OPENCODE_EVENTS: Events = &[
    ("session.created", Start),
    ("chat.message", Prompt),
    ("tool.execute.before", BeforeTool),
    ("tool.execute.after", AfterTool),
    ("experimental.session.compacting", Compacting),
];
const PI_EVENTS: Events = &[
    ("session_start", Start),
    ("before_agent_start", Prompt),
    ("tool_call", BeforeTool),
    ("tool_result", AfterTool),
    ("session_compact", Compacting),
    ("session_shutdown", End),
];
const THROUGHOUT: &[Moment] = &[Start, Prompt, AfterTool, ToolFailed];
/// A shim keeps the text and adds it to later requests itself.
const SHIM_MOMENTS: &[Moment] = &[Start, Prompt, Compacting];

const VSCODE_FOLDER: &str =
    if cfg!(target_os = "macos") { "~/Library/Application Support/Code" } else { "${XDG_CONFIG_HOME:-~/.config}/Code" };
const VSCODE_SERVERS: Paths = if cfg!(target_os = "macos") {
    &["~/Library/Application Support/Code/User/mcp.json"]
} else {
    &["${XDG_CONFIG_HOME:-~/.config}/Code/User/mcp.json"]
};
/// Since version 2 the editor shares a file with the CLI.
const ANTIGRAVITY_SERVERS: Paths =
    &["~/.gemini/config/mcp_config.json", "~/.gemini/antigravity/mcp_config.json", "~/.gemini/config/mcp_config.json"];
/// Zed reads only the first of these that exists.
const ZED_RULES: Paths = &[
    ".rules",
    ".cursorrules",
    ".windsurfrules",
    ".clinerules",
    ".github/copilot-instructions.md",
    "AGENT.md",
    "AGENTS.md",
    "CLAUDE.md",
    "GEMINI.md",
    "AGENTS.md",
];

#[rustfmt::skip]
pub static CLIENTS: [Client; 20] = [
    Client {
        id: "claude-code",
        folder: "${CLAUDE_CONFIG_DIR:-~/.claude}",
        parts: &[
            part(&["${CLAUDE_CONFIG_DIR:-~}/.claude.json"], &[".mcp.json"], Server { at: "mcpServers", template: STDIO_COMMAND }),
            part(&["${CLAUDE_CONFIG_DIR:-~/.claude}/settings.json"], &[".claude/settings.json"], NESTED_HOOKS),
        ],
        events: CLAUDE_EVENTS,
        context_at: THROUGHOUT,
        dialect: Dialect::Claude,
        advice: None,
    },
    Client {
        id: "codex",
        folder: "${CODEX_HOME:-~/.codex}",
        parts: &[
            part(&["${CODEX_HOME:-~/.codex}/config.toml"], &[".codex/config.toml"], Server { at: "mcp_servers", template: CODEX_SERVER }),
            part(&["${CODEX_HOME:-~/.codex}/hooks.json"], &[".codex/hooks.json"], NESTED_HOOKS),
        ],
        events: &[
            ("SessionStart", Start), ("UserPromptSubmit", Prompt), ("PreToolUse", BeforeTool), ("PostToolUse", AfterTool),
            ("SubagentStop", SubagentDone), ("PreCompact", Compacting), ("SessionEnd", End),
        ],
        context_at: THROUGHOUT,
        dialect: Dialect::Codex,
        advice: Some("Codex skips new hooks silently until you approve them: start it and run /hooks."),
    },
    Client {
        id: "gemini-cli",
        folder: "${GEMINI_CLI_HOME:-~}/.gemini",
        parts: &[
            part(&["${GEMINI_CLI_HOME:-~}/.gemini/settings.json"], &[".gemini/settings.json"], PATIENT_SERVER),
            part(&["${GEMINI_CLI_HOME:-~}/.gemini/settings.json"], &[".gemini/settings.json"], NESTED_HOOKS),
        ],
        events: &[
            ("SessionStart", Start), ("BeforeAgent", Prompt), ("BeforeTool", BeforeTool), ("AfterTool", AfterTool),
            ("PreCompress", Compacting), ("SessionEnd", End),
        ],
        context_at: THROUGHOUT,
        dialect: Dialect::Gemini,
        advice: Some("Headless runs (gemini -p) see the tools only if you add \"trust\": true to the ctxbox server."),
    },
    Client {
        id: "qwen-code",
        folder: "${QWEN_HOME:-~/.qwen}",
        parts: &[
            part(&["${QWEN_HOME:-~/.qwen}/settings.json"], &[".qwen/settings.json"], PATIENT_SERVER),
            part(&["${QWEN_HOME:-~/.qwen}/settings.json"], &[".qwen/settings.json"], NESTED_HOOKS),
        ],
        events: CLAUDE_EVENTS,
        context_at: &[Start, Prompt, AfterTool],
        dialect: Dialect::ClaudeLike,
        advice: Some("Headless runs (qwen -p) can call the tools only if you add \"trust\": true to the ctxbox server."),
    },
    Client {
        id: "copilot-cli",
        folder: "${COPILOT_HOME:-~/.copilot}",
        parts: &[
            part(&["${COPILOT_HOME:-~/.copilot}/mcp-config.json"], &[], Server {
                at: "mcpServers",
                template: r#"{"type": "local", "command": "$PROGRAM", "args": ["serve"], "tools": ["*"], "timeout": 660000}"#,
            }),
            part(&["${COPILOT_HOME:-~/.copilot}/hooks/ctxbox.json"], &[".github/hooks/ctxbox.json"], VERSION_1),
            part(&["${COPILOT_HOME:-~/.copilot}/hooks/ctxbox.json"], &[".github/hooks/ctxbox.json"], COPILOT_HOOKS),
        ],
        events: &[
            ("sessionStart", Start), ("userPromptSubmitted", Prompt), ("preToolUse", BeforeTool), ("postToolUse", AfterTool),
            ("preCompact", Compacting), ("sessionEnd", End),
        ],
        context_at: THROUGHOUT,
        dialect: Dialect::Copilot,
        advice: Some("Copilot refuses every tool call while a hook is missing: uninstall before you delete ctxbox."),
    },
    Client {
        id: "vscode-copilot",
        folder: VSCODE_FOLDER,
        parts: &[
            part(VSCODE_SERVERS, &[".vscode/mcp.json"], Server { at: "servers", template: STDIO_COMMAND }),
            part(&["~/.copilot/hooks/ctxbox-vscode.json"], &[".github/hooks/ctxbox-vscode.json"], Hooks {
                at: "hooks.$EVENT",
                template: r#"{"type": "command", "command": "$COMMAND"}"#,
            }),
        ],
        events: &[
            ("SessionStart", Start), ("UserPromptSubmit", Prompt), ("PreToolUse", BeforeTool), ("PostToolUse", AfterTool),
            ("PreCompact", Compacting),
        ],
        context_at: &[Start, AfterTool],
        dialect: Dialect::ClaudeLike,
        advice: None,
    },
    Client {
        id: "jetbrains-copilot",
        folder: "~/.config/github-copilot/intellij",
        parts: &[
            part(&["~/.config/github-copilot/intellij/mcp.json"], &[], Server { at: "servers", template: STDIO_COMMAND }),
            part(&[], &[".github/hooks/ctxbox-jetbrains.json"], VERSION_1),
            part(&[], &[".github/hooks/ctxbox-jetbrains.json"], COPILOT_HOOKS),
            part(&[], &[".github/copilot-instructions.md"], Rules),
        ],
        events: &[("sessionStart", Start), ("userPromptSubmitted", Prompt), ("preToolUse", BeforeTool), ("postToolUse", AfterTool), ("sessionEnd", End)],
        context_at: &[],
        dialect: Dialect::Copilot,
        advice: Some("The IDE starts servers outside the project: add \"--project\" and its folder to the server's args."),
    },
    Client {
        id: "cursor",
        folder: "~/.cursor",
        parts: &[
            part(&["~/.cursor/mcp.json"], &[".cursor/mcp.json"], MCP_SERVERS),
            part(&["~/.cursor/hooks.json"], &[".cursor/hooks.json"], VERSION_1),
            part(&["~/.cursor/hooks.json"], &[".cursor/hooks.json"], BARE_HOOKS),
        ],
        events: &[
            ("sessionStart", Start), ("beforeSubmitPrompt", Prompt), ("preToolUse", BeforeTool), ("postToolUse", AfterTool),
            ("postToolUseFailure", ToolFailed), ("preCompact", Compacting), ("sessionEnd", End),
        ],
        context_at: &[Start, AfterTool],
        dialect: Dialect::Cursor,
        advice: None,
    },
    Client {
        id: "kiro",
        folder: "${KIRO_HOME:-~/.kiro}",
        parts: &[
            part(&["${KIRO_HOME:-~/.kiro}/settings/mcp.json"], &[".kiro/settings/mcp.json"], PATIENT_SERVER),
            part(&["${KIRO_HOME:-~/.kiro}/hooks/ctxbox.json"], &[".kiro/hooks/ctxbox.json"], Setting { at: "version", value: r#""v1""# }),
            part(&["${KIRO_HOME:-~/.kiro}/hooks/ctxbox.json"], &[".kiro/hooks/ctxbox.json"], Hooks {
                at: "hooks",
                template: r#"{"name": "$EVENT", "trigger": "$EVENT", "action": {"type": "command", "command": "$COMMAND"}}"#,
            }),
            part(&["${KIRO_HOME:-~/.kiro}/steering/ctxbox.md"], &[".kiro/steering/ctxbox.md"], Rules),
        ],
        events: &[("UserPromptSubmit", Prompt), ("PreToolUse", BeforeTool), ("PostToolUse", AfterTool)],
        context_at: &[Prompt],
        dialect: Dialect::Kiro,
        advice: Some("Kiro's editor starts a user's servers outside the project: for the editor, install in each project with --project.\n\
            Older versions of Kiro's CLI read hooks only from an agent's own file; docs/clients.md shows the entry."),
    },
    Client {
        id: "opencode",
        folder: "${XDG_CONFIG_HOME:-~/.config}/opencode",
        parts: &[
            part(
                &["${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.jsonc", "${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.json"],
                &["opencode.jsonc", "opencode.json"],
                OPENCODE_SERVER,
            ),
            part(&["${XDG_CONFIG_HOME:-~/.config}/opencode/plugins/ctxbox.js"], &[".opencode/plugins/ctxbox.js"], Shim(OPENCODE_SHIM)),
        ],
        events: OPENCODE_EVENTS,
        context_at: SHIM_MOMENTS,
        dialect: Dialect::Shim { replaces: true },
        advice: None,
    },
    Client {
        id: "kilo",
        folder: "${XDG_CONFIG_HOME:-~/.config}/kilo",
        parts: &[
            part(
                &["${XDG_CONFIG_HOME:-~/.config}/kilo/kilo.jsonc", "${XDG_CONFIG_HOME:-~/.config}/kilo/kilo.json"],
                &["kilo.jsonc", "kilo.json"],
                OPENCODE_SERVER,
            ),
            part(&["${XDG_CONFIG_HOME:-~/.config}/kilo/plugin/ctxbox.js"], &[".kilo/plugin/ctxbox.js"], Shim(OPENCODE_SHIM)),
        ],
        events: OPENCODE_EVENTS,
        context_at: SHIM_MOMENTS,
        dialect: Dialect::Shim { replaces: true },
        advice: None,
    },
    Client {
        id: "openclaw",
        folder: "${OPENCLAW_STATE_DIR:-~/.openclaw}",
        parts: &[
            part(&["${OPENCLAW_STATE_DIR:-~/.openclaw}/openclaw.json"], &[], Server { at: "mcp.servers", template: OPENCLAW_SERVER }),
            part(&["${OPENCLAW_STATE_DIR:-~/.openclaw}/openclaw.json"], &[], Variables { at: "mcp.servers.ctxbox.env" }),
            part(&["${OPENCLAW_STATE_DIR:-~/.openclaw}/openclaw.json"], &[], Setting { at: "plugins.entries.ctxbox.enabled", value: "true" }),
            // Without it, OpenClaw drops a plugin's `before_prompt_build` handler.
            part(&["${OPENCLAW_STATE_DIR:-~/.openclaw}/openclaw.json"], &[], Setting { at: "plugins.entries.ctxbox.hooks.allowConversationAccess", value: "true" }),
            part(&["${OPENCLAW_STATE_DIR:-~/.openclaw}/extensions/ctxbox/index.mjs"], &[], Shim(include_str!("../../../../integrations/shims/openclaw.js"))),
            part(
                &["${OPENCLAW_STATE_DIR:-~/.openclaw}/extensions/ctxbox/openclaw.plugin.json"],
                &[],
                Manifest(include_str!("../../../../integrations/shims/openclaw.plugin.json")),
            ),
        ],
        events: &[
            ("session_start", Start), ("before_prompt_build", Prompt), ("before_tool_call", BeforeTool), ("after_tool_call", AfterTool),
            ("after_compaction", Compacting), ("session_end", End),
        ],
        context_at: SHIM_MOMENTS,
        dialect: Dialect::Shim { replaces: false },
        advice: Some("OpenClaw's gateway starts servers outside the project, and passes them few variables: add \"--project\" and \
            its folder to the server's args, and what your policy grants to its env."),
    },
    Client {
        id: "pi",
        folder: "${PI_CODING_AGENT_DIR:-~/.pi/agent}",
        parts: &[
            part(&["${PI_CODING_AGENT_DIR:-~/.pi/agent}/mcp.json"], &[".pi/mcp.json"], Server {
                at: "mcpServers",
                template: r#"{"command": "$PROGRAM", "args": ["serve"], "exposure": "direct"}"#,
            }),
            part(&["${PI_CODING_AGENT_DIR:-~/.pi/agent}/extensions/ctxbox.js"], &[".pi/extensions/ctxbox.js"], Shim(PI_SHIM)),
        ],
        events: PI_EVENTS,
        context_at: SHIM_MOMENTS,
        dialect: Dialect::Shim { replaces: true },
        advice: None,
    },
    Client {
        id: "omp",
        folder: "~/.omp",
        parts: &[
            part(&["${PI_CODING_AGENT_DIR:-~/.omp/agent}/mcp.json"], &[".omp/mcp.json"], MCP_SERVERS),
            part(&["${PI_CODING_AGENT_DIR:-~/.omp/agent}/mcp.json"], &[".omp/mcp.json"], ServerKey { at: "mcpServers.ctxbox.timeout", value: "660000" }),
            part(&["${PI_CODING_AGENT_DIR:-~/.omp/agent}/hooks/pre/ctxbox.js"], &[".omp/hooks/pre/ctxbox.js"], Shim(PI_SHIM)),
        ],
        events: PI_EVENTS,
        context_at: SHIM_MOMENTS,
        dialect: Dialect::Shim { replaces: true },
        advice: None,
    },
    Client {
        id: "kimi",
        folder: "${KIMI_CODE_HOME:-~/.kimi-code}",
        parts: &[
            part(&["${KIMI_CODE_HOME:-~/.kimi-code}/mcp.json"], &[".kimi-code/mcp.json"], Server { at: "mcpServers", template: KIMI_SERVER }),
            part(&["${KIMI_CODE_HOME:-~/.kimi-code}/config.toml"], &[], Hooks { at: "hooks", template: r#"{"event": "$EVENT", "command": "$COMMAND"}"# }),
        ],
        events: CLAUDE_EVENTS,
        context_at: &[Prompt],
        dialect: Dialect::ClaudeLike,
        advice: None,
    },
    Client {
        id: "antigravity",
        folder: "~/.gemini/antigravity",
        parts: &[part(ANTIGRAVITY_SERVERS, &[], MCP_SERVERS), part(&["~/.gemini/GEMINI.md"], &["GEMINI.md"], Rules)],
        events: &[],
        context_at: &[],
        dialect: Dialect::Antigravity,
        advice: Some("The editor starts servers outside the project: add \"--project\" and its folder to the server's args."),
    },
    Client {
        id: "antigravity-cli",
        folder: "~/.gemini/config",
        // No hooks are installed: reports differ on whether an answer that approves nothing refuses the call.
        parts: &[part(&["~/.gemini/config/mcp_config.json"], &[".agents/mcp_config.json"], MCP_SERVERS), part(&["~/.gemini/GEMINI.md"], &["GEMINI.md"], Rules)],
        events: &[("PreToolUse", BeforeTool), ("PostToolUse", AfterTool)],
        context_at: &[],
        dialect: Dialect::Antigravity,
        advice: None,
    },
    Client {
        id: "zed",
        folder: "${XDG_CONFIG_HOME:-~/.config}/zed",
        parts: &[
            part(&["${XDG_CONFIG_HOME:-~/.config}/zed/settings.json"], &[".zed/settings.json"], Server { at: "context_servers", template: ZED_SERVER }),
            part(&["${XDG_CONFIG_HOME:-~/.config}/zed/AGENTS.md"], ZED_RULES, Rules),
        ],
        events: &[],
        context_at: &[],
        dialect: Dialect::ClaudeLike,
        advice: None,
    },
    Client {
        id: "zcode",
        folder: "~/.zcode",
        parts: &[
            part(&["~/.zcode/cli/config.json"], &[".zcode/config.json"], Server { at: "mcp.servers", template: ZCODE_SERVER }),
            part(&["~/.zcode/cli/config.json"], &[".zcode/config.json"], Setting { at: "hooks.enabled", value: "true" }),
            part(&["~/.zcode/cli/config.json"], &[".zcode/config.json"], Hooks { at: "hooks.events.$EVENT", template: GROUP }),
        ],
        events: &[("SessionStart", Start), ("UserPromptSubmit", Prompt), ("PreToolUse", BeforeTool), ("PostToolUse", AfterTool), ("PostToolUseFailure", ToolFailed)],
        context_at: THROUGHOUT,
        dialect: Dialect::ClaudeLike,
        advice: Some("ZCode skips the servers in .agents/mcp.json once its own file names one: move yours there too."),
    },
    Client {
        id: "hermes",
        folder: "${HERMES_HOME:-~/.hermes}",
        parts: &[
            part(&["${HERMES_HOME:-~/.hermes}/config.yaml"], &[], Server { at: "mcp_servers", template: HERMES_SERVER }),
            part(&["${HERMES_HOME:-~/.hermes}/config.yaml"], &[], Variables { at: "mcp_servers.ctxbox.env" }),
            part(&["${HERMES_HOME:-~/.hermes}/config.yaml"], &[], BARE_HOOKS),
        ],
        events: &[("on_session_start", Start), ("pre_llm_call", Prompt), ("pre_tool_call", BeforeTool), ("post_tool_call", AfterTool)],
        context_at: &[Prompt],
        dialect: Dialect::Hermes,
        advice: Some("Hermes asks you to approve each hook the first time it fires.\n\
            Its gateway starts servers outside the project, and passes them few variables: add \"--project\" and its folder to the \
            server's args, and what your policy grants to its env."),
    },
];
