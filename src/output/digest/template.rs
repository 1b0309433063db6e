//! A line's template: what is left when numbers, hashes and alignment are ignored.

const LETTER: u8 = 1;
const HEX_LETTER: u8 = 2;
const DIGIT: u8 = 4;
/// A longer word that holds a digit is a generated id.
const LONGEST_NAME: usize = 20;

const CLASSES: [u8; 256] = {
    let mut classes = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        classes[byte] = match byte as u8 {
            b'0'..=b'9' => DIGIT,
            b'a'..=b'f' | b'A'..=b'F' => HEX_LETTER,
            b'g'..=b'z' | b'G'..=b'Z' | 0x80.. => LETTER,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

pub struct Fingerprint {
    pub template: u64,
    /// Also tells `0 failed` from `3 failed`, and status 200 from 500.
    pub variant: u64,
}

pub fn fingerprint(line: &str) -> Fingerprint {
    let bytes = line.as_bytes();
    let (mut template, mut numbers, mut at) = (0, 0, 0);
    while at < bytes.len() {
        let (start, mut classes, mut letters) = (at, 0, 0u64);
        while let Some(&byte) = bytes.get(at) {
            let class = CLASSES[usize::from(byte)];
            if class == 0 {
                break;
            }
            if class != DIGIT {
                letters = letters.rotate_left(7) ^ u64::from(byte);
            }
            classes |= class;
            at += 1;
        }
        if classes & DIGIT != 0 {
            let kind = match bytes[start..at] {
                [b'0'] => 1,
                [first @ (b'4' | b'5'), b'0', _] => u64::from(first),
                _ => 2,
            };
            numbers = mix(numbers, kind);
            if classes & LETTER == 0 || at - start > LONGEST_NAME {
                letters = 0;
            }
            letters = !letters;
        }
        let separator = bytes.get(at).filter(|byte| **byte != b' ').map_or(0, |byte| u64::from(*byte));
        if classes != 0 || separator != 0 {
            template = mix(template, letters.rotate_left(8) ^ separator);
        }
        at += 1;
    }
    Fingerprint { template, variant: mix(template, numbers) }
}

pub fn hash_word(word: &str) -> u64 {
    word.bytes().fold(0, |hash, byte| mix(hash, u64::from(byte)))
}

pub fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
