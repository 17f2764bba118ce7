//! The table `_originals (key, field, value)`: what the index needs of a row, where a column was
//! left out or shows it in another form.

use inlay_core::Result;
use inlay_core::Value;
use inlay_core::host::{Row, RowVisitor};

use crate::ffi::{Connection, Prepared};
use crate::schema::Name;

pub const ORIGINALS: &str = "originals";

pub struct Originals {
    any: Prepared,
    of_key: Prepared,
}

impl Originals {
    pub fn new(db: Connection, index: &Name) -> Self {
        let table = index.part(ORIGINALS).sql();
        Self {
            any: db.prepared(format!("SELECT 1 FROM {table}")),
            of_key: db.prepared(format!("SELECT field, value FROM {table} WHERE key = ?")),
        }
    }

    /// Visits the rows that `read` gives, with their originals in place.
    pub fn restoring(
        &self,
        visit: RowVisitor<'_>,
        read: impl FnOnce(RowVisitor<'_>) -> Result<()>,
    ) -> Result<()> {
        if self.any.first(&[])?.is_none() {
            return read(visit);
        }
        read(&mut |row| {
            let mut fields = row.fields.to_vec();
            let mut original = self.of_key.query(&[Value::Bytes(row.key.as_bytes().into())])?;
            while original.step()? {
                if let Some(field) = fields.get_mut(original.integer(0) as usize) {
                    *field = Ok(original.value(1)?.into_owned());
                }
            }
            visit(Row::new(row.key, &fields))
        })
    }
}
