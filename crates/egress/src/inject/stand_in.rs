//! Makes the random value that code gets in place of a real one.
//!
//! Some clients check a token's form, so a stand-in has the real value's length, alphabet, separators and kind prefix,
//! such as `ghp_`. The equal length also keeps a response's `Content-Length` true when one replaces the other.

use std::io;
use std::sync::LazyLock;

use regex::Regex;

const SEPARATORS: &[u8] = b"-_./+=: ";
const ALPHABETS: [&[u8]; 6] = [
    b"0123456789",
    b"0123456789abcdef",
    b"0123456789ABCDEF",
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567",
    b"abcdefghijklmnopqrstuvwxyz0123456789",
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789",
];

/// Short words count as a prefix only before a long unbroken part, or they would be the start of a passphrase.
static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("^((?:[a-z]{2,6}[0-9]{0,2}[-_]){1,3}|AKIA|ASIA)[-_0-9]*[A-Za-z0-9]{16}").expect("the pattern is fixed")
});

pub(super) fn new(real: &str) -> io::Result<String> {
    let prefix = PREFIX.captures(real).and_then(|found| found.get(1)).map_or("", |prefix| prefix.as_str());
    let rest = &real.as_bytes()[prefix.len()..];
    let fits = |alphabet: &&[u8]| rest.iter().all(|byte| alphabet.contains(byte) || SEPARATORS.contains(byte));
    let alphabet = ALPHABETS.into_iter().find(fits).unwrap_or(ALPHABETS[ALPHABETS.len() - 1]);
    let pick = |(byte, random): (&u8, u8)| {
        char::from(if SEPARATORS.contains(byte) { *byte } else { alphabet[usize::from(random) % alphabet.len()] })
    };
    let stand_in: String = prefix.chars().chain(rest.iter().zip(crate::random(rest.len())?).map(pick)).collect();
    if stand_in == real { Err(io::Error::other("a credential's value is only punctuation")) } else { Ok(stand_in) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stand_in_has_the_form_of_the_real_value_and_no_more_of_it() {
        for (real, form) in [
            ("ghp_aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hI6", "^ghp_[A-Za-z0-9]{36}$"),
            ("github_pat_11AAAAAAA0aaaaaaaaaaaa_bB", "^github_pat_[A-Za-z0-9]{22}_[A-Za-z0-9]{2}$"),
            ("AKIAMADEUPMADEUP2345", "^AKIA[A-Z2-7]{16}$"),
            ("0f8fad5b-d9cb-469f-a165-70867728950e", "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"),
            ("pä$$\"wörd!", "^[A-Za-z0-9]{12}$"),
        ] {
            let stand_in = new(real).unwrap();
            assert!(Regex::new(form).unwrap().is_match(&stand_in), "{stand_in}");
            assert_ne!(stand_in, new(real).unwrap());
        }
        assert!(!new("walrus-and-carpenter").unwrap().contains("walrus"));
    }
}
