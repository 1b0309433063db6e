//! Putting files and folders into the store.

mod files;
mod folder;
mod walk;

pub(super) use self::files::refresh;
pub use self::files::{Stored, copy_text, store_file};
pub use self::folder::{Indexed, store_folder};
pub use self::walk::Filters;
