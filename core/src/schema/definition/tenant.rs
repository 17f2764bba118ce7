//! The index option `tenant`: the value field that says whose each row is.

use super::{Definition, FieldKind};
use crate::common::options::excerpt;
use crate::{Error, Result};

impl Definition {
    /// Marks the field that the option names.
    pub(super) fn with_tenant(mut self, name: Option<String>) -> Result<Self> {
        let Some(name) = name else { return Ok(self) };
        let refused = |problem| Error::Invalid(format!("in the option \"tenant\": {problem}"));
        let found = self.value_field(&name).map_err(|error| refused(error.to_string()))?;
        if found.path.is_some() {
            return Err(refused(format!(
                "\"{}\" is in a JSON field; index it as an expression, with AS tenant value",
                excerpt(&name)
            )));
        }
        let mut values = self.fields.iter_mut().filter(|field| field.kind == FieldKind::Value);
        values.nth(found.number).expect("it was just found").names_tenant = true;
        Ok(self)
    }

    /// The place among all fields of the one that names each row's tenant.
    pub(crate) fn tenant_field(&self) -> Option<usize> {
        self.fields.iter().position(|field| field.names_tenant)
    }

    pub(crate) fn tenant_name(&self) -> Option<&str> {
        Some(&self.fields[self.tenant_field()?].name)
    }

    /// Its number among the value fields.
    pub(crate) fn tenant_value_field(&self) -> Option<usize> {
        let mut values = self.fields.iter().filter(|field| field.kind == FieldKind::Value);
        values.position(|field| field.names_tenant)
    }
}
