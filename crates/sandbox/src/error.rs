//! A failed step of the set-up, and what the user can do about it.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Step {
    Launch,
    Scratch,
    UserNamespace,
    IdMaps,
    Namespaces,
    Network,
    Mount,
    Limits,
    Capabilities,
    Landlock,
    Seccomp,
    Broker,
    Seatbelt,
    Probe,
}

impl Step {
    fn name(self) -> &'static str {
        match self {
            Self::Launch => "starting the supervisor",
            Self::Scratch => "making the private folders",
            Self::UserNamespace => "creating a user namespace",
            Self::IdMaps => "mapping the user into its namespace",
            Self::Namespaces => "creating the namespaces",
            Self::Network => "setting up the private network",
            Self::Mount => "building the file system",
            Self::Limits => "setting the limits",
            Self::Capabilities => "dropping capabilities",
            Self::Landlock => "applying Landlock",
            Self::Seccomp => "applying seccomp",
            Self::Broker => "starting the broker",
            Self::Seatbelt => "applying the Seatbelt profile",
            Self::Probe => "proving a denial",
        }
    }

    fn remedy(self) -> &'static str {
        match self {
            Self::UserNamespace | Self::IdMaps | Self::Namespaces | Self::Network => {
                "Allow unprivileged user namespaces: on Ubuntu load profiles/ctxbox.apparmor, and in a container use \
                 profiles/docker-seccomp.json"
            }
            Self::Mount => "If a file was being replaced, try again; otherwise run `ctxbox doctor`",
            Self::Landlock => {
                "Use Linux 5.14 or later (6.2 without user namespaces) with `landlock` in the `lsm=` boot list"
            }
            Self::Seccomp => "Use a kernel and container runtime that allow seccomp filters",
            Self::Broker => {
                "It needs Linux 5.19 or later, Yama's ptrace_scope below 2, and no other seccomp listener above ctxbox, \
                 such as WSL's mirrored networking"
            }
            Self::Seatbelt => {
                "Start ctxbox outside any other sandbox, as Seatbelt does not nest. If the policy singles out thousands \
                 of files, name their folders, as a rule compiles to at most 65,535 bytes"
            }
            Self::Scratch => "Point TMPDIR and CTXBOX_DIR at folders of your own that have space",
            Self::Launch | Self::Limits | Self::Capabilities | Self::Probe => "Run `ctxbox doctor`",
        }
    }

    pub fn error(self, cause: impl ToString) -> SetupError {
        SetupError { step: self, cause: cause.to_string() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetupError {
    step: Step,
    cause: String,
}

impl fmt::Display for SetupError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} failed: {}. {}", self.step.name(), self.cause, self.step.remedy())
    }
}

impl SetupError {
    pub(super) fn cause(&self) -> &str {
        &self.cause
    }
}

impl std::error::Error for SetupError {}

pub(super) type Result<T> = std::result::Result<T, SetupError>;

pub(super) trait During<T> {
    fn during(self, step: Step) -> Result<T>;
    fn during_at(self, step: Step, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: fmt::Display> During<T> for std::result::Result<T, E> {
    fn during(self, step: Step) -> Result<T> {
        self.map_err(|cause| step.error(cause))
    }

    fn during_at(self, step: Step, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| step.error(format!("{}: {cause}", path.as_ref().display())))
    }
}
