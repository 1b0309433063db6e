//! Replaces real values with their stand-ins in a response, as it streams.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use http_body_util::BodyExt;
use hyper::Response;
use hyper::body::{Bytes, Frame};
use hyper::ext::ReasonPhrase;
use hyper::header::HeaderValue;
use memchr::memmem;

use super::Value;
use crate::Body;

#[derive(Default)]
pub(crate) struct Mask {
    /// Each real text with the equally long one that replaces it, the shortest first.
    pairs: Vec<(memmem::Finder<'static>, Vec<u8>)>,
}

impl Mask {
    /// The value as it is, and as it would be in JSON, in a URL and inside Base64.
    pub(super) fn add_spellings(&mut self, value: &Value) {
        let spellings = |text: &str| {
            let in_url = url::form_urlencoded::byte_serialize(text.as_bytes()).collect();
            [text.to_owned(), text.replace('/', "\\/"), in_url]
                .into_iter()
                .chain((0..3).map(|at| in_base64(text, at)))
                .collect::<Vec<_>>()
        };
        for (real, stand_in) in spellings(&value.real).iter().zip(spellings(&value.stand_in)) {
            self.add(real, &stand_in);
        }
    }

    pub(super) fn add(&mut self, real: &str, stand_in: &str) {
        if real != stand_in && self.pairs.iter().all(|(known, _)| known.needle() != real.as_bytes()) {
            let filled = stand_in.bytes().cycle().take(real.len()).collect();
            self.pairs.push((memmem::Finder::new(real).into_owned(), filled));
            self.pairs.sort_by_key(|(_, stand_in)| stand_in.len());
        }
    }

    pub fn apply(self, mut response: Response<Body>) -> Response<Body> {
        response.extensions_mut().remove::<ReasonPhrase>();
        for field in response.headers_mut().values_mut() {
            let mut masked = field.as_bytes().to_vec();
            self.overwrite(field.as_bytes(), &mut masked);
            *field = HeaderValue::from_bytes(&masked).unwrap_or(HeaderValue::from_static(""));
        }
        response.map(|body| Masked { mask: self, body, seen: Vec::new(), masked: Vec::new() }.boxed_unsync())
    }

    fn overwrite(&self, seen: &[u8], masked: &mut [u8]) {
        for (real, stand_in) in &self.pairs {
            real.find_iter(seen).for_each(|at| masked[at..at + stand_in.len()].copy_from_slice(stand_in));
        }
    }
}

/// The characters that `text` alone decides, where it starts `offset` bytes into a group of three.
fn in_base64(text: &str, offset: usize) -> String {
    let encoded = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..offset], text.as_bytes()].concat());
    encoded[(offset * 8).div_ceil(6)..(offset + text.len()) * 8 / 6].to_owned()
}

struct Masked {
    mask: Mask,
    body: Body,
    /// The bytes that are held back, as they came and as they will go.
    seen: Vec<u8>,
    masked: Vec<u8>,
}

impl Masked {
    /// Holds back the end of an unfinished line, where a value may have begun. Holding back only what does begin a
    /// value would let code guess it byte by byte, from what arrives when.
    fn pass(&mut self, data: &[u8]) -> Bytes {
        self.seen.extend_from_slice(data);
        self.masked.extend_from_slice(data);
        self.mask.overwrite(&self.seen, &mut self.masked);
        let longest = self.mask.pairs.last().map_or(0, |(_, stand_in)| stand_in.len());
        let line_start = memchr::memrchr2(b'\n', b'\r', &self.seen).map_or(0, |at| at + 1);
        let cut = line_start.max(self.seen.len().saturating_sub(longest));
        self.seen.drain(..cut);
        let held = self.masked.split_off(cut);
        std::mem::replace(&mut self.masked, held).into()
    }
}

impl hyper::body::Body for Masked {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        loop {
            let data = match ready!(Pin::new(&mut self.body).poll_frame(context)?) {
                // Trailers are dropped.
                Some(frame) => self.pass(&frame.into_data().unwrap_or_default()),
                None if self.masked.is_empty() => return Poll::Ready(None),
                None => {
                    self.body = Body::default();
                    std::mem::take(&mut self.masked).into()
                }
            };
            if !data.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(data))));
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.masked.is_empty() && self.body.is_end_stream()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, stream};
    use http_body_util::StreamBody;

    use super::*;

    const REAL: &str = "real/value+1";
    const STAND_IN: &str = "fake/thing+2";

    fn mask() -> Mask {
        let mut mask = Mask::default();
        mask.add_spellings(&Value { name: String::new(), real: REAL.into(), stand_in: STAND_IN.into() });
        mask
    }

    fn masked(text: &str, piece: usize) -> String {
        let frames: Vec<_> =
            text.as_bytes().chunks(piece).map(|data| Ok(Frame::data(Bytes::copy_from_slice(data)))).collect();
        let body = mask().apply(Response::new(StreamBody::new(stream::iter(frames)).boxed_unsync())).into_body();
        String::from_utf8(body.collect().now_or_never().unwrap().unwrap().to_bytes().into()).unwrap()
    }

    #[test]
    fn a_value_is_replaced_wherever_the_stream_is_cut() {
        let text = format!("{REAL}{REAL} a\nreal\\/value+1 real%2Fvalue%2B1 real/val {REAL}");
        let wanted = format!("{STAND_IN}{STAND_IN} a\nfake\\/thing+2 fake%2Fthing%2B2 real/val {STAND_IN}");
        (1..=text.len()).for_each(|piece| assert_eq!(masked(&text, piece), wanted, "{piece}"));
    }

    #[test]
    fn a_value_inside_base64_is_replaced_at_each_offset() {
        for user in ["a", "ab", "abc"] {
            let decoded =
                BASE64_STANDARD_NO_PAD.decode(masked(&BASE64_STANDARD_NO_PAD.encode(format!("{user}:{REAL}!")), 5));
            assert!(String::from_utf8_lossy(&decoded.unwrap()).contains("ake/thing+"), "{user}");
        }
    }

    #[test]
    fn a_whole_line_is_passed_at_once_and_what_is_held_does_not_depend_on_the_value() {
        let passed = |text: &str| {
            Masked { mask: mask(), body: Body::default(), seen: vec![], masked: vec![] }.pass(text.as_bytes())
        };
        assert_eq!(passed("data: 1\n\n"), "data: 1\n\n");
        assert_eq!(passed("a\nreal/"), passed("a\nwrong"));
    }
}
