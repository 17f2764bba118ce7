//! Decimal numbers of any size and precision, as bytes that sort as the numbers do.
//!
//! A sign byte, then for `0.digits × 10^exponent` a big-endian i32 flipped to sort, the digits in
//! ASCII without trailing zeros, and `00`. For a negative number, all but the sign is inverted.

const NEGATIVE_INFINITY: u8 = 1;
const NEGATIVE: u8 = 2;
const ZERO: u8 = 3;
const POSITIVE: u8 = 4;
const INFINITY: u8 = 5;
/// A number that would need more zeros than this is spelled with an exponent.
const MOST_ZEROS: i64 = 20;
/// The bytes of the sign and the exponent.
pub(super) const MAGNITUDE_BYTES: usize = 5;

/// Appends the encoding of a number in decimal digits. `None` if the text is not a number.
pub(super) fn put(out: &mut Vec<u8>, text: &str) -> Option<()> {
    let is_negative = text.starts_with('-');
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if matches!(unsigned, "inf" | "Infinity") {
        out.push(if is_negative { NEGATIVE_INFINITY } else { INFINITY });
        return Some(());
    }
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole, fraction].concat();
    if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let exponent: i32 = exponent.parse().ok()?;
    let significant = all.trim_start_matches('0');
    if significant.is_empty() {
        out.push(ZERO);
        return Some(());
    }
    let exponent =
        i32::try_from(i64::from(exponent) + significant.len() as i64 - fraction.len() as i64)
            .ok()?;
    out.push(if is_negative { NEGATIVE } else { POSITIVE });
    let body = (exponent ^ i32::MIN)
        .to_be_bytes()
        .into_iter()
        .chain(significant.trim_end_matches('0').bytes())
        .chain([0]);
    out.extend(body.map(|byte| if is_negative { !byte } else { byte }));
    Some(())
}

/// Appends the stored digits that any number has whose spelling begins with `start`, if it has the
/// sign of the encoded `number`.
pub(super) fn put_first_digits(out: &mut Vec<u8>, number: &[u8], start: &str) {
    let mantissa = start.split('e').next().unwrap_or_default();
    let digits: String = mantissa.chars().filter(char::is_ascii_digit).collect();
    let digits = digits.trim_matches('0').bytes();
    match number.first() {
        Some(&POSITIVE) => out.extend(digits),
        Some(&NEGATIVE) => out.extend(digits.map(|digit| !digit)),
        _ => {}
    }
}

/// See [`short_number`](super::short_number).
pub(super) fn short(key: &[u8]) -> Option<(i64, i64)> {
    let (sign, mask, body) = match key.split_first()? {
        (&ZERO, _) => return Some((0, 0)),
        (&NEGATIVE, body) => (-1, 0xFF, body),
        (&POSITIVE, body) => (1, 0, body),
        _ => return None,
    };
    let (exponent, digits) = body.split_last()?.1.split_first_chunk::<4>()?;
    let exponent = i32::from_be_bytes(exponent.map(|byte| byte ^ mask)) ^ i32::MIN;
    let whole = || digits.iter().fold(0, |sum, byte| 10 * sum + i64::from((byte ^ mask) & 0xF));
    (digits.len() <= 18).then(|| (sign * whole(), i64::from(exponent) - digits.len() as i64))
}

/// The canonical text of an encoded number. `None` if the bytes are malformed.
pub(super) fn spell(key: &[u8]) -> Option<String> {
    let (sign, body): (_, Vec<u8>) = match key.split_first()? {
        (&NEGATIVE_INFINITY, _) => return Some("-Infinity".to_owned()),
        (&INFINITY, _) => return Some("Infinity".to_owned()),
        (&ZERO, _) => return Some("0".to_owned()),
        (&NEGATIVE, body) => ("-", body.iter().map(|byte| !byte).collect()),
        (_, body) => ("", body.to_vec()),
    };
    let (exponent, digits) = body.strip_suffix(&[0])?.split_first_chunk()?;
    let (exponent, digits) =
        (i64::from(i32::from_be_bytes(*exponent) ^ i32::MIN), str::from_utf8(digits).ok()?);
    let (zeros, trailing) =
        (|count: i64| "0".repeat(count as usize), exponent - digits.len() as i64);
    Some(if exponent < -MOST_ZEROS || trailing > MOST_ZEROS {
        let (first, rest) = digits.split_at_checked(1)?;
        format!("{sign}{first}{}{rest}e{}", if rest.is_empty() { "" } else { "." }, exponent - 1)
    } else if exponent <= 0 {
        format!("{sign}0.{}{digits}", zeros(-exponent))
    } else if trailing >= 0 {
        format!("{sign}{digits}{}", zeros(trailing))
    } else {
        let (whole, fraction) = digits.split_at_checked(exponent as usize)?;
        format!("{sign}{whole}.{fraction}")
    })
}
