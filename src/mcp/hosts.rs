//! `network.ask`: puts a host that code wants to the user, by elicitation, while the call and the connection wait.
//!
//! Before protocol 2026-07-28 the server sends a request of its own. From then on it answers the call with
//! `input_required`. The job runs on meanwhile, and the client's repeat of the call takes it up where it is.

use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, ClientResult, ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction,
    ElicitationSchema, InputRequest, InputRequiredResult, ServerRequest,
};
use rmcp::service::{PeerRequestOptions, RequestContext};

use super::roots::asks_by_result;
use crate::tools::Session;
use crate::tools::pending::Pending;
use ctxbox_egress::questions::Question;

/// The key of our question and its answer, and the start of the `requestState`.
const QUESTION: &str = "host";

pub enum Asked {
    /// The call can go on waiting for its job.
    ByRequest(Pending),
    /// This is the response to the call.
    ByResult(InputRequiredResult),
}

pub fn can_ask(context: &RequestContext<RoleServer>) -> bool {
    context.client_capabilities().is_some_and(|client| client.elicitation.as_ref().is_some_and(|it| it.supports_form()))
}

/// If the question cannot be put, it is dropped, which answers no.
pub async fn ask(question: Question, call: Pending, session: &Session, context: &RequestContext<RoleServer>) -> Asked {
    let request = request_for(&question.host);
    if !asks_by_result(context) {
        // Sent from the call's own task, so that over HTTP it goes on the call's stream.
        let sent = context
            .peer
            .send_cancellable_request(ServerRequest::ElicitRequest(request), PeerRequestOptions::no_options());
        if let Ok(sent) = sent.await {
            tokio::spawn(async move {
                if let Ok(ClientResult::ElicitResult(answer)) = sent.await_response().await {
                    settle(question, &answer);
                }
            });
        }
        return Asked::ByRequest(call);
    }
    // The state comes back through the client, so it says nothing and cannot be guessed.
    let Ok(random) = ctxbox_egress::random(16) else { return Asked::ByRequest(call) };
    let state = format!("{QUESTION}{}", hex::encode(random));
    session.paused.insert(state.clone(), call, question);
    let questions = [(QUESTION.to_owned(), InputRequest::Elicitation(request))];
    Asked::ByResult(InputRequiredResult::new(Some(questions.into()), Some(state)))
}

/// The job that `request` is a repeat of, if it brings an answer. Starting the job again would run its code twice.
pub fn resume(session: &Session, request: &CallToolRequestParams) -> anyhow::Result<Option<Pending>> {
    let Some(state) = request.request_state.as_deref().filter(|state| state.starts_with(QUESTION)) else {
        return Ok(None);
    };
    let Some((call, question)) = session.paused.take(state, &request.name) else {
        anyhow::bail!("no call of this session waits for this answer, so nothing was run");
    };
    let answer = request.input_responses.as_ref().and_then(|answers| answers.get(QUESTION));
    if let Some(answer) = answer.and_then(|answer| serde_json::from_value(answer.clone()).ok()) {
        settle(question, &answer);
    }
    Ok(Some(call))
}

fn request_for(host: &str) -> ElicitRequest {
    let message = format!(
        "Code in the ctxbox sandbox wants to connect to {host}, which network.allow does not list. Allow it for this \
         session? Code can send it whatever code can read."
    );
    let requested_schema = ElicitationSchema::new(Default::default());
    ElicitRequest::new(ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema })
}

/// A client with no user at hand answers `cancel` at once.
fn settle(question: Question, answer: &ElicitResult) {
    if answer.action == ElicitationAction::Accept {
        question.allow();
    }
}
