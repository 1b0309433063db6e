//! One entry of a credential's `requests`, such as `POST /v1/builds/*`.

use percent_encoding::percent_decode_str;
use regex::Regex;

const METHODS: [&str; 9] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY", "*"];
/// Stands for a `%2F` that does not part segments.
const INNER_SLASH: &str = "\u{2215}";

#[derive(Debug, Clone)]
pub struct RequestRule {
    method: String,
    /// One for each of [`readings`].
    paths: Vec<Regex>,
}

impl RequestRule {
    /// The error is advice for the user.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let [method, path] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err("write a method and a path, as in \"GET /v1/**\"");
        };
        let method = method.to_ascii_uppercase();
        if !METHODS.contains(&method.as_str()) {
            return Err("the method must be GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS, QUERY or *");
        }
        if !path.starts_with('/') || path.contains(['?', '#']) {
            return Err("the path must start with / and have no host or query");
        }
        let pattern = |path: &String| {
            let escaped = regex::escape(path).replace(r"/\*\*", "(/.*)?").replace(r"\*\*", ".*");
            Regex::new(&format!("(?s)^{}$", escaped.replace(r"\*", "[^/]*"))).map_err(|_| "the path is too long")
        };
        Ok(Self { method, paths: readings(path).iter().map(pattern).collect::<Result<_, _>>()? })
    }

    /// `path` is as the request has it, without the query.
    pub fn allows(&self, method: &str, path: &str) -> bool {
        let readings = readings(path);
        // A server would resolve these, to a path that the rule was not asked about.
        let has_dots = readings[1].split(['/', ';']).any(|segment| matches!(segment, "." | ".."));
        (self.method == "*" || self.method == method)
            && !has_dots
            && self.paths.iter().zip(&readings).all(|(pattern, reading)| pattern.is_match(reading))
    }
}

/// Servers differ on whether an escaped slash or a backslash parts segments, so a rule must hold either way.
fn readings(path: &str) -> [String; 2] {
    let segments: Vec<_> = path.split('/').map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect();
    let whole: Vec<_> = segments.iter().map(|segment| segment.replace('/', INNER_SLASH)).collect();
    [whole.join("/"), segments.join("/").replace('\\', "/")]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(rule: &str, request: &str) -> bool {
        let (method, path) = request.split_once(' ').unwrap();
        RequestRule::parse(rule).unwrap().allows(method, path)
    }

    #[test]
    fn one_star_stays_in_a_segment_and_two_cross_them() {
        assert!(allows("GET /**", "GET /") && allows("get /**", "GET /a/b") && !allows("GET /**", "POST /"));
        assert!(allows("* /v1/*/logs", "PUT /v1/7/logs") && !allows("* /v1/*/logs", "PUT /v1/7/8/logs"));
        assert!(allows("GET /v1/**", "GET /v1") && !allows("GET /v1/**", "GET /v10"));
        assert!(allows("GET /a.b", "GET /a.b") && !allows("GET /a.b", "GET /axb") && !allows("GET /a", "GET /a/"));
        assert!(allows("GET /bücher", "GET /b%C3%bccher") && allows("GET /p/a%2Fb/*", "GET /p/a%2fb/issues"));
    }

    #[test]
    fn no_spelling_of_a_path_leaves_the_rule() {
        for path in ["/v1/../admin", "/v1/%2e%2E/admin", "/v1/..%2fadmin", "/v1/..\\admin", "/v1/..;x/admin"] {
            assert!(!allows("GET /v1/**", &format!("GET {path}")), "{path}");
        }
        assert!(!allows("POST /v1/*", "POST /v1/7%2Fdelete") && !allows("POST /v1/builds", "POST /v1%2Fbuilds"));
    }

    #[test]
    fn a_malformed_rule_is_refused() {
        for rule in ["", "GET", "/v1", "FETCH /v1", "GET v1", "GET https://a.test/v1", "GET /v1?a=b", "GET /a /b"] {
            assert!(RequestRule::parse(rule).is_err(), "{rule}");
        }
    }
}
