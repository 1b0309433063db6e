//! The sets of kernel mechanisms that can confine a run, and what each can do.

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

/// What the sandbox in use can do. Other crates ask this, and never for the tier's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capabilities {
    /// Code sees a file system built from the plan: its own `/tmp` and `/etc/hosts`, and a private layer on caches.
    pub own_root: bool,
    /// A session has a loopback of its own, apart from the host's.
    pub own_network: bool,
    /// Code can be held to a list of ports, which the proxy needs.
    pub reaches_proxy: bool,
    /// Each change that code makes is judged as it happens, and each refusal is recorded.
    pub broker: bool,
    /// Code can make and remove names in a folder that also holds protected ones, such as the project's top.
    pub creates_beside_protected: bool,
    /// Making a protected name fails at once. Otherwise the caller has to watch for one.
    pub refuses_protected_names: bool,
}

impl Capabilities {
    /// Whether code can start a server only on ports that the policy names, as on macOS.
    pub fn serves_by_grant(&self) -> bool {
        self.reaches_proxy && !self.own_network && !self.broker
    }

    /// Those of the strongest sandbox.
    pub const ALL: Self = Self::of(Tier::Namespaces, true);

    pub const fn of(tier: Tier, broker: bool) -> Self {
        let has_namespaces = matches!(tier, Tier::Namespaces);
        let is_landlock_alone = matches!(tier, Tier::Landlock) && !broker;
        Self {
            own_root: has_namespaces,
            own_network: has_namespaces,
            reaches_proxy: !is_landlock_alone,
            broker,
            creates_beside_protected: !is_landlock_alone,
            refuses_protected_names: broker || !has_namespaces,
        }
    }
}
