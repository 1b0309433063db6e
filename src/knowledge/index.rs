//! Putting files and folders into the store.

mod files;
mod folder;
mod kinds;
mod walk;

pub use self::files::{NOT_UTF8, Stored, copy_text, store_file};
pub(super) use self::files::{is_fresh, refresh};
pub use self::folder::{Indexed, store_folder};
pub use self::kinds::{START_BYTES, Utf8Check, describe_non_text};
pub use self::walk::Filters;
