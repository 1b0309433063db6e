//! One MCP session.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CancelledNotificationParam, ContentBlock,
    GetPromptRequestParams, GetPromptResponse, Implementation, ListToolsResult, PaginatedRequestParams,
    ProgressNotificationParam, ReadResourceRequestParams, ReadResourceResponse, ServerCapabilities, ServerConfig,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::arguments::Arguments;
use super::hosts::{self, Asked};
use super::roots::{Place, Roots};
use super::tools::{self, Tool};
use super::unanswered::Unanswered;
use crate::output::clip;
use crate::tools::pending::Pending;
use crate::tools::{Call, Reply, Session, Workspaces, stats, upkeep};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

pub struct Handler {
    workspaces: Arc<Workspaces>,
    session: Arc<Session>,
    roots: Roots,
    unanswered: Unanswered,
}

impl Handler {
    pub fn new(workspaces: Arc<Workspaces>, session: Arc<Session>, roots: Roots) -> Self {
        Self { workspaces, session, roots, unanswered: Unanswered::default() }
    }

    async fn start(
        &self,
        tool: &'static Tool,
        request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> anyhow::Result<Pending> {
        if let Some(paused) = hosts::resume(&self.session, &request)? {
            return Ok(paused);
        }
        let Place { workspace, notice } = self.roots.place(&self.workspaces, &request, context).await?;
        let arguments = Arguments(request.arguments.unwrap_or_default());
        let call = Call { client_meta: context.meta.0.0.clone(), ..Call::new(workspace, self.session.clone()) };
        // The client may have cancelled while it was asked for its roots.
        if context.ct.is_cancelled() {
            call.cancel.cancel();
        }
        Ok(Pending::start(tool.name, call, move |call| {
            let mut reply = (tool.call)(call, &arguments).unwrap_or_else(Reply::from);
            if let Some(notice) = notice {
                reply.text = format!("{}\n{notice}", reply.text.trim_end());
            }
            stats::record(call, tool.name, &reply);
            upkeep::after_call(call, &reply);
            if call.session.is_first_call() {
                stats::record_overhead(call, "tools/list", definitions_size());
            }
            reply
        }))
    }

    /// Waits for the job's reply, and meanwhile puts the session's questions to the user.
    async fn follow(&self, mut call: Pending, context: &RequestContext<RoleServer>) -> CallToolResponse {
        self.unanswered.watch(context, call.unanswered.clone());
        let (cancel, mut progress) = (call.cancel.clone(), pin!(report_progress(context)));
        loop {
            let question = tokio::select! {
                biased;
                reply = call.reply() => return response(reply),
                () = context.ct.cancelled(), if !cancel.is_cancelled() => {
                    cancel.cancel();
                    continue;
                }
                question = self.session.questions().next(), if hosts::can_ask(context) && !cancel.is_cancelled() => question,
                never = &mut progress => match never {},
            };
            match hosts::ask(question, call, &self.session, context).await {
                Asked::ByRequest(waiting) => call = waiting,
                Asked::ByResult(question) => return question.into(),
            }
        }
    }
}

fn response(reply: Reply) -> CallToolResponse {
    let image = reply.image.map(|image| ContentBlock::image(BASE64_STANDARD.encode(image.bytes), image.media_type));
    let content = [ContentBlock::text(reply.text)].into_iter().chain(image).collect();
    if reply.is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }.into()
}

/// What the tool list and the instructions take from the model's context.
fn definitions_size() -> usize {
    let definitions: Vec<_> = tools::all().map(Tool::definition).collect();
    serde_json::to_string(&definitions).unwrap_or_default().len() + tools::INSTRUCTIONS.len()
}

async fn report_progress(context: &RequestContext<RoleServer>) -> std::convert::Infallible {
    let Some(token) = context.meta.get_progress_token() else {
        return std::future::pending().await;
    };
    let began = Instant::now();
    loop {
        tokio::time::sleep(PROGRESS_INTERVAL).await;
        let seconds = began.elapsed().as_secs();
        let mut progress = ProgressNotificationParam::new(token.clone(), seconds as f64);
        progress.message = Some(format!("running for {seconds} s"));
        if let Err(error) = context.peer.notify_progress(progress).await {
            tracing::debug!(%error, "progress was not sent");
        }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        // Some clients list prompts and resources whatever the server offers, and break on an error.
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_prompts().enable_resources().build())
            .with_server_info(Implementation::new("ctxbox", env!("CARGO_PKG_VERSION")))
            .with_instructions(tools::INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::all().map(Tool::definition).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = tools::all().find(|tool| tool.name == request.name) else {
            let known: Vec<_> = tools::all().map(|tool| tool.name).collect();
            let message = format!("there is no tool {:?}; the tools are {}", clip(&request.name, 80), known.join(", "));
            return Err(ErrorData::invalid_params(message, None));
        };
        if let Some(question) = self.roots.question(&self.workspaces, &request, &context) {
            return Ok(question.into());
        }
        if hosts::can_ask(&context) {
            self.session.questions().listen();
        }
        Ok(match self.start(tool, request, &context).await {
            Ok(call) => self.follow(call, &context).await,
            Err(error) => response(Reply::failure(error.to_string())),
        })
    }

    async fn get_prompt(
        &self,
        _: GetPromptRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetPromptResponse, ErrorData> {
        Err(ErrorData::invalid_params("this server has no prompts", None))
    }

    async fn read_resource(
        &self,
        _: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        Err(ErrorData::resource_not_found("this server has no resources; ctx_read reads what it has stored", None))
    }

    async fn on_cancelled(&self, cancelled: CancelledNotificationParam, _: NotificationContext<RoleServer>) {
        cancelled.request_id.iter().for_each(|request| self.unanswered.cancel(request));
    }

    async fn on_roots_list_changed(&self, _: NotificationContext<RoleServer>) {
        self.roots.changed();
    }
}
