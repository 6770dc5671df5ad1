//! The working tree as a git repository, for tests of what users get through cargo.

use std::path::{Path, PathBuf};

use crate::{shell, workspace};

/// Commits the working tree to a repository under `directory`, and answers where that is.
///
/// Cargo never rebuilds what it has from one URL, so the path holds the commit's id. The same files
/// make the same commit, and cargo can then reuse its work.
pub fn snapshot(directory: &Path) -> PathBuf {
    let script = r#"
        set -e
        export GIT_{AUTHOR,COMMITTER}_{NAME=weft,EMAIL=weft@localhost,DATE=2000-01-01T00:00Z}
        export GIT_CONFIG_GLOBAL=/dev/null
        rm -rf "$1" && git init -q --bare -b main "$1/new"
        export GIT_DIR=$1/new GIT_WORK_TREE=.
        git add --all && git commit -qm Snapshot
        commit=$(git rev-parse HEAD)
        mv "$1/new" "$1/$commit" && echo "$commit""#;
    directory.join(shell(script).arg(directory).in_directory(workspace()).succeeds().trim())
}
