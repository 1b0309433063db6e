//! Tells a call whose reply was dropped from one whose reply was sent.
//!
//! rmcp cancels a request's token in both cases, and drops the reply if the client's cancel came first. Only then does
//! the notification reach us in the same turn of the runtime, which has one thread.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::RequestId;
use rmcp::service::RequestContext;
use tokio_util::sync::CancellationToken;

use ctxbox_sandbox::lock::locked;

#[derive(Default)]
pub struct Unanswered(Arc<Mutex<HashMap<RequestId, CancellationToken>>>);

impl Unanswered {
    /// Cancels `token` if the client cancels the request before its reply is sent.
    pub fn watch(&self, context: &RequestContext<RoleServer>, token: CancellationToken) {
        let (open, id, over) = (self.0.clone(), context.id.clone(), context.ct.clone());
        locked(&open).insert(id.clone(), token);
        tokio::spawn(async move {
            over.cancelled().await;
            // Lets a notification that came with this be handled first.
            tokio::time::sleep(Duration::from_millis(1)).await;
            locked(&open).remove(&id);
        });
    }

    pub fn cancel(&self, request: &RequestId) {
        locked(&self.0).get(request).inspect(|token| token.cancel());
    }
}
