//! What the fuzz targets do with an input. `make fuzz` feeds them under cargo-fuzz, and the tests
//! with seeded random bytes.

pub mod fields;
pub mod languages;
pub mod query;
mod sample;
pub mod segment;

/// The entries of a dictionary for libFuzzer.
#[cfg(test)]
fn pieces_of(dictionary: &str) -> Vec<Vec<u8>> {
    let unescape = |line: &str| {
        let mut parts = line.trim_matches('"').split("\\x");
        let mut bytes = parts.next().unwrap().as_bytes().to_vec();
        for part in parts {
            bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
            bytes.extend(part[2..].bytes());
        }
        bytes
    };
    dictionary.lines().map(unescape).collect()
}
