//! The kinds of key, and awkward values of each.

use fastrand::Rng;
use inlay_core::definition::ColumnType;

use crate::Value;
use crate::oracle::{Key, KeyPart};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyKind {
    Integer,
    Text,
    Uuid,
    Bytes,
    Composite,
}

impl KeyKind {
    pub const ALL: [Self; 5] =
        [Self::Integer, Self::Text, Self::Uuid, Self::Bytes, Self::Composite];

    pub(super) fn columns(self) -> &'static [(&'static str, ColumnType)] {
        match self {
            Self::Integer => &[("id", ColumnType::Integer)],
            Self::Text => &[("id", ColumnType::Text)],
            Self::Uuid => &[("id", ColumnType::Uuid)],
            Self::Bytes => &[("id", ColumnType::Bytes)],
            Self::Composite => &[("shelf", ColumnType::Text), ("id", ColumnType::Integer)],
        }
    }

    pub(super) fn random(self, rng: &mut Rng) -> Key {
        match self {
            Self::Integer => vec![integer(rng)],
            Self::Text => vec![text(rng, 9)],
            Self::Uuid => {
                let digits = format!("{:032x}", rng.u128(..));
                let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]);
                vec![KeyPart::Text(groups.join("-"))]
            }
            Self::Bytes => {
                let bytes = (0..rng.usize(..10)).map(|_| rng.choice([0, 1, 39, 92, 254, 255]));
                vec![KeyPart::Bytes(bytes.flatten().collect())]
            }
            Self::Composite => vec![text(rng, 2), integer(rng)],
        }
    }
}

fn integer(rng: &mut Rng) -> KeyPart {
    KeyPart::Integer(match rng.u8(..50) {
        0 => rng.choice([i64::MIN, i64::MAX, 0]).unwrap(),
        1 => rng.i64(..),
        2..25 => rng.i64(-100..400),
        _ => rng.i64(0..200_000),
    })
}

/// Byte order differs from any language's over these, and some need quoting.
fn text(rng: &mut Rng, longest: usize) -> KeyPart {
    let letters = ['a', 'b', 'B', 'é', '北', '1', ' ', '\'', '"', '\\', '['];
    KeyPart::Text((0..rng.usize(..=longest)).filter_map(|_| rng.choice(letters)).collect())
}

/// The `key` argument of a function.
pub(super) fn argument(key: &Key) -> Value {
    let to_json = |part: &KeyPart| match part {
        KeyPart::Integer(value) => serde_json::json!(value),
        other => serde_json::json!(Value::from(other).to_string()),
    };
    match &key[..] {
        [part] => part.into(),
        parts => parts.iter().map(to_json).collect::<serde_json::Value>().to_string().into(),
    }
}

impl From<&KeyPart> for Value {
    fn from(part: &KeyPart) -> Self {
        match part.clone() {
            KeyPart::Integer(value) => Self::Integer(value),
            KeyPart::Text(value) => Self::Text(value),
            KeyPart::Bytes(value) => Self::Bytes(value),
        }
    }
}

impl From<Value> for KeyPart {
    fn from(value: Value) -> Self {
        match value {
            Value::Integer(value) => Self::Integer(value),
            Value::Text(value) => Self::Text(value),
            Value::Bytes(value) => Self::Bytes(value),
            other => panic!("{other:?} is no part of a key"),
        }
    }
}
