//! A home folder and a project that belong to one fuzzing process.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use ctxbox::tools::{Call, Session, Workspace};
use ctxbox_policy::host::Host;
use ctxbox_policy::project::Project;
use serde_json::json;

pub struct World {
    pub home: PathBuf,
    pub root: PathBuf,
    pub call: Call,
}

impl World {
    pub fn create() -> Self {
        let home = tempfile::Builder::new().prefix("ctxbox-fuzz-").tempdir().unwrap().keep().canonicalize().unwrap();
        let root = home.join("project");
        fs::create_dir_all(root.join(".claude")).unwrap();
        let host = Host::from_variables([("HOME".to_owned(), home.display().to_string())]).unwrap();
        let project = Project::at(&host, &root).unwrap();
        Self { home, root, call: Call::new(Workspace::new(Arc::new(host), project), Session::fresh()) }
    }

    pub fn deny(&self, rules: &[&str]) {
        let settings = json!({ "permissions": { "deny": rules } });
        fs::write(self.root.join(".claude/settings.json"), settings.to_string()).unwrap();
    }
}
