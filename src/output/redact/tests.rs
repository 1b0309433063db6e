use super::Redactor;

const RANDOM: &str = "q7Zp2LmX9vRt4KbN8cWy3HdF6sJg1AeU5oQi0TxM7nBz2VkC9rLw4YhP8fDa3GjS";

/// Short and long texts are searched in different ways, which must agree.
fn redact(text: &str) -> String {
    let (redacted, padding) = (Redactor::default().redact(text).into_owned(), "\n".repeat(5000));
    assert!(Redactor::default().redact(&(padding.clone() + text)) == padding + &redacted, "{text}");
    redacted
}

fn armoured(body: &str) -> String {
    format!("-----BEGIN RSA {0}-----\n{body}\n-----END RSA {0}-----\n", "PRIVATE KEY")
}

#[test]
fn tokens_are_replaced_and_their_surroundings_kept() {
    let formats = [("ghp_", 36), ("github_pat_", 60), ("glpat-", 20), ("sk-ant-api03-", 60), ("sk-", 48), ("AIza", 35)];
    for (prefix, length) in formats.into_iter().chain([("xoxb-12-", 24), ("npm_", 36), ("sk_live_", 24), ("hf_", 34)]) {
        let text = redact(&format!("é \"a\\n{prefix}{}\". Next", &RANDOM[..length]));
        assert!(text.starts_with("é \"a\\n[redacted:") && text.ends_with("]\". Next"), "{text}");
    }
    assert_eq!(redact(&format!("id=AKIA{};", "IOSFODNN7EXAMPLE")), "id=[redacted:aws-key-id];");
    assert_eq!(redact(&format!("eyJ{0}.eyJ{0}.{0}.", &RANDOM[..20])), "[redacted:jwt].");
}

#[test]
fn assigned_secrets_keep_their_names() {
    let value = &RANDOM[..40];
    assert_eq!(redact(&format!("aws_secret_access_key = {value}")), "aws_secret_access_key = [redacted:aws-secret]");
    assert_eq!(redact(&format!("Authorization: Bearer {value}\n")), "Authorization: Bearer [redacted:token]\n");
    assert_eq!(redact("authorization: Basic dXNlcjpodW50ZXIy"), "authorization: Basic [redacted:password]");
}

#[test]
fn only_the_password_of_a_url_is_replaced() {
    for password in ["hunter2", "p@ss#1", "пароль", "123456", "$ecret1"] {
        assert_eq!(redact(&format!("pg://app:{password}@db:5432/a@b")), "pg://app:[redacted:password]@db:5432/a@b");
    }
    assert_eq!(redact("redis://:hunter2@cache"), "redis://:[redacted:password]@cache");
}

#[test]
fn a_proxys_password_is_replaced_with_or_without_a_scheme() {
    for start in ["http.proxy=", "HTTPS_PROXY=", "curl --proxy ", "\"httpsProxy\": \"", "proxy = http://"] {
        assert_eq!(
            redact(&format!("{start}me:hunter2@proxy.corp:8080")),
            format!("{start}me:[redacted:password]@proxy.corp:8080")
        );
    }
    for other in ["proxy: nginx:1.25@sha256:12ab34", "the proxy mailto:me@example.com", "proxy=host:8080"] {
        assert_eq!(redact(other), other);
    }
}

#[test]
fn a_private_key_goes_in_every_wrapping_and_keeps_its_line_count() {
    let key = armoured(&format!("Proc-Type: 4,ENCRYPTED\n\n{RANDOM}\n{RANDOM}\nZm9vYg=="));
    let each_line = |wrap: fn(usize, &str) -> String| key.lines().zip(9..).map(|(line, n)| wrap(n, line)).collect();
    let wrappings: [String; 7] = [
        key.clone(),
        key.replace('\n', "\r\n"),
        key.replace('\n', "\\n"),
        key.replace('\n', " "),
        each_line(|_, line| format!("-{line}\n")),
        each_line(|number, line| format!("{number:6}\t{line}\n")),
        each_line(|_, line| format!("  \"{line}\\n\" +\n")),
    ];
    for wrapped in wrappings {
        let text = redact(&format!("{wrapped}\nsha {RANDOM}"));
        assert_eq!(text.matches(RANDOM).count(), 1, "{text}");
        assert!(text.ends_with(RANDOM) && !text.contains("Zm9v"), "{text}");
        assert_eq!(text.matches('\n').count(), wrapped.matches('\n').count() + 1);
    }
}

#[test]
fn a_key_without_an_end_does_not_swallow_what_follows() {
    let text = redact(&format!("-----BEGIN {}-----\n{RANDOM}\nerror: disk full\n{RANDOM}\n", "PRIVATE KEY"));
    assert!(text.ends_with(&format!("[redacted:private-key]\nerror: disk full\n{RANDOM}\n")), "{text}");
}

#[test]
fn ordinary_code_and_documentation_are_untouched() {
    let certificate = format!("-----BEGIN CERTIFICATE-----\n{RANDOM}\n-----END CERTIFICATE-----");
    for text in [
        "if pem.starts_with(\"-----BEGIN PRIVATE KEY-----\") {\n    return parsePkcs8(pem);\n}",
        "postgres://user:password@localhost https://u:${TOKEN}@host https://u:$TOKEN@host ftp://u:<secret>@host",
        "http://localhost:8080?to=a@example.com ssh://git@example.com:22/x http://[::1]:80,a@b",
        "task-runner-with-a-long-name-2024-01-01-final sk-learn-is-a-library-for-machine-learning-v2",
        "npm_config_registry npm_package_devDependencies_typescript hf_hub_download ghp_short",
        "Authorization: Bearer YOUR_ACCESS_TOKEN_GOES_HERE, Bearer authentication/authorization",
        "aws_secret_access_key=settings.credentials.aws_secret_access_key_value",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b EURASIA0123456789ABCDEF",
        &certificate,
    ] {
        assert_eq!(redact(text), text);
    }
}

#[test]
fn exact_values_are_replaced_even_when_they_overlap() {
    let redactor = Redactor::new(vec!["opensesame".into(), "sesame-street\n".into(), "on".into(), String::new()]);
    assert_eq!(redactor.redact("on opensesame-street!"), "on [redacted:secret]!");
    assert!(!format!("{redactor:?}").contains("sesame"));
}

#[test]
fn redacting_twice_changes_nothing_more() {
    let once = redact(&format!("https://a:hunter2@h ghp_{RANDOM} Bearer {RANDOM}\n{}", armoured(RANDOM)));
    assert_eq!(redact(&once), once);
}
