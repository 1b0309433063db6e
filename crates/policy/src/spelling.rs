//! Refuses entries that are written for a shell or for Windows, as they would match nothing and say nothing.

pub(super) fn check_paths(key: &str, paths: &[String]) -> Result<(), String> {
    let problem = |path: &String| Some(format!("filesystem.{key} {path:?} {}", path_problem(path.trim())?));
    paths.iter().find_map(problem).map_or(Ok(()), Err)
}

pub(super) fn check_variables(variables: &[String]) -> Result<(), String> {
    let is_wrong = |name: &&String| {
        name.is_empty() || name.contains(|letter: char| letter.is_whitespace() || "$=%,".contains(letter))
    };
    variables.iter().find(is_wrong).map_or(Ok(()), |name| Err(format!("env.pass has {name:?}; give each bare name")))
}

fn path_problem(path: &str) -> Option<&'static str> {
    let first = path.split(['/', '\\']).next().unwrap_or_default();
    let is_name = |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    let variable = first.strip_prefix(['$', '%']).map(|name| name.trim_matches(['{', '}', '%']));
    if variable.is_some_and(is_name) {
        Some("starts with a variable, which is not expanded; write ~/name or the full path")
    } else if first.strip_prefix('~').is_some_and(|user| user.starts_with(char::is_alphabetic)) && path.contains('/') {
        Some("names another user's home with ~, which is not expanded; write the full path")
    } else if path.split('\\').skip(1).any(|rest| rest.starts_with(char::is_alphanumeric)) {
        Some("has a backslash between its parts; use /")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_cannot_be_meant_literally_is_refused() {
        for path in ["$HOME/x", "${HOME}/x", "%USERPROFILE%\\x", ".\\docs", "~me/x"] {
            assert!(path_problem(path).is_some(), "{path}");
        }
        for path in ["~/x", "~", "$RECYCLE.BIN", "routes/$id.tsx", "~$*.docx", "a\\[1\\]", "./$HOME"] {
            assert_eq!(path_problem(path), None, "{path}");
        }
        let passes = |name: &str| check_variables(&[name.to_owned()]).is_ok();
        assert!(passes("AWS_*") && !passes("$A") && !passes("B=1"));
    }
}
