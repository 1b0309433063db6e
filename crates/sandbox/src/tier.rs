//! The sets of kernel mechanisms that can confine a run.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Ordered from the strongest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    #[default]
    Namespaces,
    Seatbelt,
    Landlock,
}

impl fmt::Display for Tier {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Namespaces => "namespaces",
            Self::Seatbelt => "seatbelt",
            Self::Landlock => "landlock",
        })
    }
}
