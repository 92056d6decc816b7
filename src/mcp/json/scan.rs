//! The grammar of RFC 8259. Each function takes where something starts, and gives where it ends.

use fearless_simd::{Level, dispatch, prelude::*, u8x16, u8x64};

use super::error::{Error, MAX_DEPTH};

/// A short string is read a block at a time, and a long one a stride at a time.
const BLOCK: usize = 16;
const STRIDE: usize = 64;

/// Where the text stops being JSON. Unlike an [`Error`], it is returned in a register.
#[derive(Clone, Copy, PartialEq)]
pub struct InvalidAt(pub usize);

const TOO_DEEP: InvalidAt = InvalidAt(usize::MAX);

pub type Scanned = Result<usize, InvalidAt>;

/// `depth` counts the containers around it.
pub fn value(bytes: &[u8], at: usize, depth: usize) -> Scanned {
    match bytes.get(at) {
        Some(b'"') => any_string(bytes, at),
        Some(b'{') => entries(bytes, at, depth, b'}', |at| {
            nested(bytes, colon(bytes, string(bytes, at)?)?, depth + 1)
        }),
        Some(b'[') => entries(bytes, at, depth, b']', |at| nested(bytes, at, depth + 1)),
        Some(b't') => keyword(bytes, at, b"true"),
        Some(b'f') => keyword(bytes, at, b"false"),
        Some(b'n') => keyword(bytes, at, b"null"),
        _ => number(bytes, at),
    }
}

/// Like [`value`], but a short string, which is the commonest value, is scanned inline.
#[inline(always)]
fn nested(bytes: &[u8], at: usize, depth: usize) -> Scanned {
    plain_string(bytes, at).map_or_else(|| value(bytes, at, depth), Ok)
}

/// An object or an array, whose opening bracket is at `at`.
#[inline]
pub fn entries<E: From<InvalidAt>>(
    bytes: &[u8],
    at: usize,
    depth: usize,
    close: u8,
    mut entry: impl FnMut(usize) -> Result<usize, E>,
) -> Result<usize, E> {
    if depth >= MAX_DEPTH {
        return Err(TOO_DEEP.into());
    }
    let mut at = space(bytes, at + 1);
    if bytes.get(at) == Some(&close) {
        return Ok(at + 1);
    }
    loop {
        at = entry(at)?;
        if let Some(next) = unspaced_token(bytes, at, b',') {
            at = next;
            continue;
        }
        at = space(bytes, at);
        match bytes.get(at) {
            Some(b',') => at = space(bytes, at + 1),
            Some(&byte) if byte == close => return Ok(at + 1),
            _ => return Err(InvalidAt(at).into()),
        }
    }
}

/// All that stands between a member's name and its value.
#[inline(always)]
pub fn colon(bytes: &[u8], at: usize) -> Scanned {
    if let Some(next) = unspaced_token(bytes, at, b':') {
        return Ok(next);
    }
    let at = space(bytes, at);
    if bytes.get(at) == Some(&b':') { Ok(space(bytes, at + 1)) } else { Err(InvalidAt(at)) }
}

/// A `token` with no space on either side.
#[inline(always)]
fn unspaced_token(bytes: &[u8], at: usize, token: u8) -> Option<usize> {
    (at + 1 < bytes.len() && bytes[at] == token && bytes[at + 1] > b' ').then_some(at + 1)
}

#[inline(always)]
pub fn space(bytes: &[u8], at: usize) -> usize {
    #[cold]
    fn past(bytes: &[u8], at: usize) -> usize {
        at + bytes[at..].iter().take_while(|byte| b" \t\r\n".contains(byte)).count()
    }
    if bytes.get(at).is_some_and(|&byte| byte <= b' ') { past(bytes, at) } else { at }
}

#[inline(always)]
fn string(bytes: &[u8], at: usize) -> Scanned {
    plain_string(bytes, at).map_or_else(|| any_string(bytes, at), Ok)
}

/// The fast path for a short ASCII string with no escape. `None` means only that the slow path must
/// decide.
#[inline(always)]
pub fn plain_string(bytes: &[u8], at: usize) -> Option<usize> {
    dispatch!(Level::baseline(), simd => by_blocks(simd, bytes, at))
}

/// Scans any string with the widest vectors that this processor has. Choosing them has a cost,
/// which only a long string repays.
#[inline(never)]
pub fn any_string(bytes: &[u8], at: usize) -> Scanned {
    dispatch!(Level::new(), simd => by_strides(simd, bytes, at))
}

#[inline(always)]
fn by_blocks<S: Simd>(simd: S, bytes: &[u8], at: usize) -> Option<usize> {
    if bytes.get(at) != Some(&b'"') {
        return None;
    }
    let mut at = at + 1;
    for _ in 0..STRIDE / BLOCK {
        let block = u8x16::from_slice(simd, bytes.get(at..)?.first_chunk::<BLOCK>()?);
        let stops = special_bytes(block) | block.simd_ge(0x80).to_bitmask();
        if stops != 0 {
            let quotes = block.simd_eq(b'"').to_bitmask();
            let first = stops.trailing_zeros();
            return (quotes >> first & 1 == 1).then_some(at + first as usize + 1);
        }
        at += BLOCK;
    }
    None
}

/// Looks at a stride at a time, and then only at the bytes that are not plain.
#[inline(always)]
fn by_strides<S: Simd>(simd: S, bytes: &[u8], at: usize) -> Scanned {
    if bytes.get(at) != Some(&b'"') {
        return Err(InvalidAt(at));
    }
    let (mut stride, mut escape_end) = (at + 1, at);
    while stride < bytes.len() {
        let mut stops = special_bytes(match bytes[stride..].first_chunk::<STRIDE>() {
            Some(whole) => u8x64::from_slice(simd, whole),
            None => u8x64::from_slice(simd, &padded(&bytes[stride..])),
        });
        while stops != 0 {
            let at = stride + stops.trailing_zeros() as usize;
            stops &= stops - 1;
            escape_end = match &bytes[at..] {
                _ if at < escape_end => escape_end,
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => at + 2,
                [b'\\', b'u', rest @ ..] if is_hex(rest.first_chunk()) => at + 6,
                [b'"', ..] => return Ok(at + 1),
                _ => return Err(InvalidAt(at)),
            };
        }
        stride += STRIDE;
    }
    Err(InvalidAt(bytes.len()))
}

#[inline(always)]
pub fn number(bytes: &[u8], mut at: usize) -> Scanned {
    let byte = |at: usize| bytes.get(at).copied().unwrap_or_default();
    at += usize::from(byte(at) == b'-');
    at = if byte(at) == b'0' { at + 1 } else { digits(bytes, at)? };
    if byte(at) == b'.' {
        at = digits(bytes, at + 1)?;
    }
    if matches!(byte(at), b'e' | b'E') {
        at = digits(bytes, at + 1 + usize::from(matches!(byte(at + 1), b'+' | b'-')))?;
    }
    Ok(at)
}

pub fn is_number(text: &str) -> bool {
    number(text.as_bytes(), 0).is_ok_and(|end| end == text.len())
}

fn digits(bytes: &[u8], at: usize) -> Scanned {
    let rest = bytes.get(at..).unwrap_or_default();
    let count = rest.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(rest.len());
    if count > 0 { Ok(at + count) } else { Err(InvalidAt(at)) }
}

fn keyword(bytes: &[u8], at: usize, keyword: &[u8]) -> Scanned {
    if bytes[at..].starts_with(keyword) { Ok(at + keyword.len()) } else { Err(InvalidAt(at)) }
}

fn is_hex(digits: Option<&[u8; 4]>) -> bool {
    digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
}

/// A bit for each quote, backslash and control character.
#[inline(always)]
fn special_bytes<S: Simd, V: SimdInt<S, Element = u8>>(bytes: V) -> u64 {
    // Flipping one bit puts the quote next to the control characters, so one comparison finds both.
    ((bytes ^ (b'"' ^ b' ')).simd_le(b' ') | bytes.simd_eq(b'\\')).to_bitmask()
}

fn padded(bytes: &[u8]) -> [u8; STRIDE] {
    let mut stride = [b' '; STRIDE];
    stride[..bytes.len()].copy_from_slice(bytes);
    stride
}

impl From<InvalidAt> for Error {
    fn from(fault: InvalidAt) -> Self {
        match fault {
            TOO_DEEP => Self::TooDeep,
            InvalidAt(at) => Self::Syntax(at),
        }
    }
}
