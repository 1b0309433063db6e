//! Failures that come from what a sandbox lacks, mostly on macOS, and that name no path or host.

use ctxbox_policy::Refusal;
use ctxbox_sandbox::{Capabilities, Serving};

use super::complaints::{Complaint, Symptom};

/// What is known of the sandbox of a run that failed.
pub(super) struct Circumstances<'a> {
    pub can: Capabilities,
    pub serving: &'a Serving,
    /// Whether the proxy's own authority is in use, and Go would ignore the file that names it (golang/go#77865).
    pub go_distrusts_proxy: bool,
}

impl Circumstances<'_> {
    pub fn explain(&self, complaint: &Complaint) -> Option<Refusal> {
        let (subject, reason) = match complaint.symptom {
            // Listing them would show the names in the home folder (oven-sh/bun#28220).
            Symptom::UnlistedParent if !self.can.own_root => {
                ("Bun", "lists the folders above the project, which code may not; upgrade to Bun 1.5, which does not")
            }
            Symptom::Untrusted if self.go_distrusts_proxy => (
                "a Go program such as gh",
                "trusts only the keychain on macOS, so credentials.inject cannot serve it; use curl or git, or move \
                 the credential to credentials.grant",
            ),
            Symptom::Denied if self.can.serves_by_grant() && *self.serving != Serving::AnyPort => (
                "starting a server",
                "is refused unless its port is in network.publish, which may be the cause; network.host_loopback = true \
                 opens every port, and with them your own local services",
            ),
            _ => return None,
        };
        Some(Refusal::new(subject, reason))
    }
}

#[cfg(test)]
mod tests {
    use ctxbox_sandbox::Tier;

    use super::super::Complaints;
    use super::*;
    use crate::Stream;

    #[test]
    fn a_hint_comes_only_where_the_sandbox_can_be_the_cause() {
        let (none, macos) = (Serving::Ports(Vec::new()), Capabilities::of(Tier::Seatbelt, false));
        let on_macos = Circumstances { can: macos, serving: &none, go_distrusts_proxy: true };
        let on_linux = Circumstances { can: Capabilities::ALL, serving: &none, go_distrusts_proxy: false };
        for (error, advice) in [
            ("error: An internal error occurred (CouldntReadCurrentDirectory)", "Bun 1.5"),
            ("tls: failed to verify certificate: x509: certificate is not trusted", "credentials.grant"),
            ("PermissionError: [Errno 1] Operation not permitted", "network.host_loopback"),
        ] {
            let mut complaints = Complaints::default();
            complaints.scan(Stream::Stderr, error.as_bytes());
            let complaint = &complaints.finish()[0];
            assert!(on_macos.explain(complaint).unwrap().reason.contains(advice));
            assert_eq!(on_linux.explain(complaint), None);
        }
    }
}
