//! Gives each call the session that it belongs to.
//!
//! rmcp makes one [`Client`] for each MCP session and drops it when that ends. Protocol 2026-07-28 has no sessions:
//! there rmcp makes one for each request and never initializes it, and the call goes to a session found by name.

use std::sync::{Arc, OnceLock};

use hyper::http::request::Parts;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ContentBlock, GetPromptRequestParams, GetPromptResponse,
    InitializeRequestParams, InitializeResult, ListToolsResult, PaginatedRequestParams, ReadResourceRequestParams,
    ReadResourceResponse, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::sessions::{Lease, Refusal, Sessions};
use crate::mcp::handler::Handler;
use crate::mcp::roots::Roots;
use crate::tools::{Session, Workspaces};

const NAME_HEADER: &str = "ctxbox-session";

pub(super) struct Client {
    workspaces: Arc<Workspaces>,
    sessions: Arc<Sessions>,
    own: OnceLock<Arc<Lease>>,
    /// Answers whatever runs no tool, so its session stays empty.
    describer: Handler,
}

impl Client {
    pub fn new(workspaces: Arc<Workspaces>, sessions: Arc<Sessions>) -> Self {
        let describer = Handler::new(workspaces.clone(), Session::fresh(), Roots::ignored());
        Self { workspaces, sessions, own: OnceLock::new(), describer }
    }

    fn lease(&self, context: &RequestContext<RoleServer>) -> Result<Arc<Lease>, Refusal> {
        let name = context.extensions.get::<Parts>().and_then(|request| request.headers.get(NAME_HEADER));
        let by_name = || self.sessions.named(name.map_or(&[], |name| name.as_bytes()));
        self.own.get().cloned().map_or_else(by_name, Ok)
    }
}

impl From<Refusal> for ErrorData {
    fn from(refusal: Refusal) -> Self {
        Self::internal_error(refusal.to_string(), None)
    }
}

impl ServerHandler for Client {
    fn get_info(&self) -> ServerConfig {
        self.describer.get_info()
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        if self.own.get().is_none() {
            drop(self.own.set(self.sessions.open()?));
        }
        self.describer.initialize(request, context).await
    }

    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.describer.list_tools(request, context).await
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<GetPromptResponse, ErrorData> {
        self.describer.get_prompt(request, context).await
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        self.describer.read_resource(request, context).await
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (_turn, lease) = (self.sessions.admit_call()?, self.lease(&context)?);
        let handler = Handler::new(self.workspaces.clone(), lease.session.clone(), Roots::ignored());
        let mut response = handler.call_tool(request, context).await?;
        // A run that was cut short says only "stopped", which would pass for the agent's own doing.
        if let CallToolResponse::Complete(result) = &mut response
            && self.sessions.is_closing()
        {
            result.content.push(ContentBlock::text(format!("{}, so this may be incomplete", Refusal::Closing)));
            result.is_error = Some(true);
        }
        Ok(response)
    }
}
