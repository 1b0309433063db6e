use std::path::Path;

use super::Scrubbed;

fn scrub(name: &str, text: &str) -> Scrubbed {
    Scrubbed::of(Path::new(name), text, |key| key == "cache")
}

#[test]
fn credentials_go_and_the_rest_stays() {
    let cases: [(&str, &str, &[&str]); 12] = [
        (".yarnrc", "\"//example.com/:_authToken\" s3cret\n_authToken s3cret\nemoji false\n", &["emoji false"]),
        (".yarnrc.yml", "npmAuthIdent:\n  \"s3cret==\"\nnodeLinker: pnp\n", &["nodeLinker: pnp"]),
        (
            "config",
            "[remote \"origin\"]\n\turl = https://me:s3cret@example.com/a.git\n\
             [url \"https://s3cret@example.com/\"]\n\tinsteadOf = ssh://git@example.com/\n\
             [http]\n\tExtraHeader = AUTHORIZATION: basic \\\n s3cret\n[core]\n\tbare = false\n",
            &["url = https://example.com/a.git", "ssh://git@example.com/", "bare = false"],
        ),
        ("config", "[http]\n\tproxy = me:s3cret@example.com:8080\n", &["proxy = example.com:8080"]),
        ("config", "[http] proxy = \"http://me:s3cret/x y@example.com\"\n", &["\"http://example.com\""]),
        (
            ".npmrc",
            "@auth0:registry=https://example.com/\r\n//example.com/:_authToken=s3cret\r\n; was s3cret\r\n",
            &["@auth0:registry=https://example.com/"],
        ),
        (".yarnrc", "registry \"https://example.com\"\n\"//example.com/:_authToken\" \"s3cret\"\n", &["registry \""]),
        (
            ".yarnrc.yml",
            "npmScopes:\n  auth0:\n    npmAuthToken: >-\n      s3cret\n    npmRegistryServer: https://example.com\n",
            &["  auth0:\n    npmRegistryServer: https://example.com"],
        ),
        (
            "pip.conf",
            "[global]\nextra-index-url =\n  https://s3cret@auth.example.com/a\n  https://example.com/b?token=s3cret\n",
            &["  https://auth.example.com/a\n  https://example.com/b\n"],
        ),
        ("env", "GOPROXY=https://a:s3cret@example.com,https://b:s3cret@example.org\n", &[".com,https://example.org"]),
        (
            "bunfig.toml",
            "[install]\nregistry = { url = \"https://example.com\", token = \"\"\"\ns3cret\"\"\" }\n",
            &["url = \"https://example.com\""],
        ),
        ("config.toml", "# token = \"s3cret\"\n[registries.turnkey]\nindex = \"x\"\n", &["turnkey", "index"]),
    ];
    for (name, text, kept) in cases {
        let clean = scrub(name, text);
        assert!(clean.had_credentials && !clean.text.contains("s3cret"), "{}", clean.text);
        assert!(kept.iter().all(|part| clean.text.contains(part)), "{}", clean.text);
    }
}

#[test]
fn an_ordinary_file_needs_no_copy() {
    let config = "[branch \"fix-auth-token\"]\n\tmerge = refs/heads/fix-auth-token\n[user]\n\tsigningkey = A1\n\
                  \temail = me@example.com\n[remote \"a\"]\n\turl = git@example.com:a.git\n[commit]\n\tgpgsign = true\n";
    assert!(!scrub("config", config).had_credentials);
}

#[test]
fn an_unwanted_key_is_left_out_but_its_value_is_known() {
    for name in ["rc", "rc.toml"] {
        let clean = scrub(name, "cache = \"/mine\"\nretry = 2\n");
        assert_eq!((clean.text.as_str(), clean.had_credentials), ("retry = 2\n", false));
        assert!(clean.values.contains(&("cache".into(), "/mine".into())));
    }
}
