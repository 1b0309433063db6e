//! `network.ask`: the hosts that wait for the user's word, and the answers so far in this session.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{mpsc, watch};

use ctxbox_sandbox::lock::locked;

/// How long a connection waits for an answer. A later one holds for later connections.
const ANSWER_TIME: Duration = Duration::from_secs(60);
/// For a session, so that code cannot bury the user in questions.
const MAX_QUESTIONS: usize = 64;

pub struct Questions {
    has_listener: AtomicBool,
    answers: Mutex<BTreeMap<String, watch::Receiver<bool>>>,
    queue: mpsc::UnboundedSender<Question>,
    waiting: tokio::sync::Mutex<mpsc::UnboundedReceiver<Question>>,
}

/// Dropping it answers no.
pub struct Question {
    /// As an entry of `network.allow`, so it has only the characters of a host and a port.
    pub host: String,
    answer: watch::Sender<bool>,
}

impl Question {
    /// Allows the host for the rest of the session.
    pub fn allow(self) {
        self.answer.send_replace(true);
    }
}

impl Default for Questions {
    fn default() -> Self {
        let (queue, waiting) = mpsc::unbounded_channel();
        Self { has_listener: AtomicBool::new(false), answers: Mutex::default(), queue, waiting: waiting.into() }
    }
}

impl Questions {
    /// Says that the client can put questions to the user. Until then, an unlisted host is refused at once.
    pub fn listen(&self) {
        self.has_listener.store(true, Ordering::Relaxed);
    }

    /// Each question goes to one caller. Cancelling this loses none.
    pub async fn next(&self) -> Question {
        self.waiting.lock().await.recv().await.expect("this holds a sender")
    }

    pub(crate) fn has_listener(&self) -> bool {
        self.has_listener.load(Ordering::Relaxed)
    }

    pub(crate) fn allowed(&self) -> Vec<String> {
        locked(&self.answers).iter().filter(|(_, answer)| *answer.borrow()).map(|(host, _)| host.clone()).collect()
    }

    /// The error is why the host stays refused.
    pub(crate) async fn ask(&self, host: &str) -> Result<(), String> {
        let mut answer =
            self.answer_for(host).ok_or(format!("the user was asked about {MAX_QUESTIONS} hosts already"))?;
        match tokio::time::timeout(ANSWER_TIME, answer.wait_for(|allowed| *allowed)).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(_)) => Err("the user was asked, and did not allow it".into()),
            Err(_) => Err(format!("no answer came from the user in {} s", ANSWER_TIME.as_secs())),
        }
    }

    fn answer_for(&self, host: &str) -> Option<watch::Receiver<bool>> {
        let mut answers = locked(&self.answers);
        if !answers.contains_key(host) && answers.len() < MAX_QUESTIONS {
            let (answer, receiver) = watch::channel(false);
            self.queue.send(Question { host: host.to_owned(), answer }).ok()?;
            answers.insert(host.to_owned(), receiver);
        }
        answers.get(host).cloned()
    }
}
