//! The tools that run code, and the protocol around them.

mod batch;
mod everyday;
mod images;
mod jobs;
mod languages;
mod limits;
mod moving;
mod protocol;
mod servers;

use crate::harness::World;

/// The world of each tier that this system has.
fn worlds() -> Vec<World> {
    vec![
        World::new(),
        #[cfg(target_os = "linux")]
        crate::sandbox::landlock_world(),
    ]
}

/// Code that leaves a grandchild holding `lib/alive` open, in a session of its own where the tier allows that.
const LINGER: &str = "exec 9> lib/alive; (setsid sleep 100 || sleep 100) </dev/null >/dev/null 2>&1 & touch lib/begun";

/// A pipe that reaches its end when the last process that holds it is gone.
struct Lifeline(std::fs::File);

impl Lifeline {
    fn new(world: &World) -> Self {
        use std::os::unix::fs::OpenOptionsExt;
        world.bash("rm -rf lib; mkdir lib; mkfifo lib/alive");
        Self(std::fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(world.path("lib/alive")).unwrap())
    }

    fn is_cut(&self) -> bool {
        std::io::Read::read(&mut &self.0, &mut [0]).is_ok_and(|count| count == 0)
    }
}
