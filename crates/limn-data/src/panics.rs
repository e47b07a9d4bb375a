//! One odd file must not end a job over a million.

use std::panic::{self, AssertUnwindSafe};

/// Turns a panic in another crate's decoder into a reason. The caller must not use that decoder again.
pub(crate) fn surviving<T>(decode: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Err(format!("the decoder crashed: {}", message.unwrap_or("no cause given")))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_becomes_a_reason() {
        let result = super::surviving::<()>(|| panic!("bad table"));
        assert_eq!(result.unwrap_err(), "the decoder crashed: bad table");
    }
}
