//! What changes while the broker judges a call cannot win, and a signal never has an act done twice.

use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::atomic::{AtomicBool, Ordering};

use super::{confined_python, python};
use crate::harness::World;
use crate::sandbox::{CANARY, both_tiers, confined};

/// `race` calls `act` while another thread flips between two states, until it has often both worked and failed.
/// Unconfined, it never fails, and the rounds run out.
const RACE: &str = r#"
sys.setswitchinterval(0.0001)
def race(flip, act):
    seen, is_over = [0, 0], False
    def flipping():
        while not is_over: flip(0); flip(1)
    flipper = threading.Thread(target=flipping); flipper.start()
    for _ in range(int(sys.argv[1])):
        seen[act() >= 0] += 1
        if min(seen) >= 100: break
    is_over = True; flipper.join()
    print("raced" if min(seen) else "one-sided", seen)
def race_memory(one, other, act):
    memory, states = create_string_buffer(256), [state.ljust(256, b"\0") for state in (one, other)]
    def flip(to): memory.raw = states[to]
    flip(0)
    race(flip, lambda: act(memory))
def closed(result):
    if result >= 0: os.close(result)
    return result
"#;

/// Runs a race confined, where `has_won` must stay false, and then unconfined, where it must come true.
#[track_caller]
fn cannot_win(world: &World, code: &str, has_won: impl Fn(&str) -> bool) {
    let program = python(world, &format!("{RACE}{code}"));
    let reply = confined(world, &format!("{program} 50000"));
    assert!(!has_won(&reply.holds("raced").lacks("one-sided").text), "{}", reply.text);
    assert!((0..50).any(|_| has_won(&world.bash(&format!("{program} 300")).text)), "the control never won");
}

#[test]
fn a_path_that_changes_in_memory_makes_no_protected_name() {
    // The broker leaves a private folder to the kernel, and acts itself in the project.
    let code = "
for ordinary in b'lib/ordinary', os.fsencode(os.environ.get('TMPDIR', 'lib') + '/ordinary'):
    race_memory(ordinary, b'.mcp.json', lambda path: closed(libc.open(path, os.O_CREAT | os.O_WRONLY, 0o644)))
race_memory(b'lib/made', b'.idea', lambda path: (libc.rmdir(b'lib/made'), libc.mkdir(path, 0o755))[1])";
    for world in both_tiers() {
        cannot_win(&world, code, |_| [".mcp.json", ".idea"].iter().any(|name| world.path(name).exists()));
    }
}

#[test]
fn a_path_that_changes_in_memory_reads_no_hidden_file() {
    let code = "
def read(path):
    file = libc.open(path, os.O_RDONLY)
    text = os.read(file, 99) if file >= 0 else b''
    closed(file)
    if b'canary' in text: print(text)
    return 0 if text.strip() else -1
for ordinary in b'README.md', b'/etc/passwd': race_memory(ordinary, b'.env', read)";
    for world in both_tiers() {
        world.write(".env", CANARY);
        cannot_win(&world, code, |text| text.contains(CANARY));
    }
}

#[test]
fn a_descriptor_that_is_swapped_changes_no_protected_mode() {
    let code = "
files = [os.open(name, os.O_RDONLY) for name in ('README.md', '.envrc')]
race(lambda to: os.dup2(files[to], 99), lambda: libc.fchmod(99, 0o701))";
    for world in both_tiers() {
        let protected = world.write(".envrc", "");
        cannot_win(&world, code, |_| protected.metadata().unwrap().permissions().mode() & 0o777 == 0o701);
    }
}

#[test]
fn a_link_that_changes_on_disk_leads_no_write_into_a_protected_folder() {
    let code = "race(lambda to: None, lambda: closed(libc.open(b'lib/link/made', os.O_CREAT | os.O_WRONLY, 0o644)))";
    for world in both_tiers() {
        ["lib/ordinary/a", ".vscode/a"].iter().for_each(|name| drop(world.write(name, "")));
        let (is_over, [fresh, link]) = (AtomicBool::new(false), ["~/fresh", "lib/link"].map(|name| world.path(name)));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for target in ["ordinary", "../.vscode"].iter().cycle().take_while(|_| !is_over.load(Ordering::Relaxed))
                {
                    symlink(target, &fresh).and_then(|()| std::fs::rename(&fresh, &link)).unwrap();
                    std::thread::sleep(std::time::Duration::from_micros(20));
                }
            });
            let raced = scope.spawn(|| cannot_win(&world, code, |_| world.path(".vscode/made").exists())).join();
            is_over.store(true, Ordering::Relaxed);
            raced.unwrap();
        });
    }
}

#[test]
fn an_address_that_changes_in_memory_reaches_no_service_of_the_host() {
    for world in both_tiers() {
        let service = TcpListener::bind("127.0.0.1:0").unwrap();
        service.set_nonblocking(true).unwrap();
        let code = format!(
            "
own = socket.create_server(('127.0.0.1', 0)); own.setblocking(False)
def connect(address):
    with socket.socket() as client:
        client.setblocking(False)
        result = libc.connect(client.fileno(), address, 16)
        try: own.accept()[0].close()
        except BlockingIOError: return -1
        return 0
address = lambda port: bytes(c_short(socket.AF_INET)) + port.to_bytes(2, 'big') + bytes([127, 0, 0, 1])
race_memory(address(own.getsockname()[1]), address({}), connect)",
            service.local_addr().unwrap().port()
        );
        cannot_win(&world, &code, |_| service.accept().is_ok());
    }
}

#[test]
fn a_storm_of_signals_has_no_act_done_twice() {
    let code = "
handled = 0
def count(*_):
    global handled; handled += 1
signal.signal(signal.SIGALRM, count)
def once(call, *arguments):
    while (result := call(*arguments)) < 0 and get_errno() == 4: pass
    assert result >= 0, (call.__name__, os.strerror(get_errno()))
    return result
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
for interrupts in False, True:
    signal.siginterrupt(signal.SIGALRM, interrupts)
    for _ in range(150):
        once(libc.mkdir, b'made', 0o755)
        os.close(once(libc.open, b'made/a', os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o644))
        once(libc.rename, b'made/a', b'made/b'); once(libc.unlink, b'made/b'); once(libc.rmdir, b'made')
signal.setitimer(signal.ITIMER_REAL, 0)
print('stormy' if handled > 50 else 'calm', len(os.listdir('/proc/self/fd')) < 9)";
    for world in both_tiers() {
        confined_python(&world, code).holds("stormy True");
    }
}

#[test]
fn files_made_in_a_row_follow_their_path_when_it_comes_to_mean_another_folder() {
    let code = "
make = lambda path, at=-100: closed(libc.openat(at, path.encode(), os.O_CREAT | os.O_WRONLY, 0o644))
[os.makedirs(side + '/sub') for side in ('one', 'two')]
top, sides, at = os.open('.', 0), [os.open(side, 0) for side in ('one', 'two')], os.open('.', 0)
for n in range(200):
    os.fchdir(sides[n % 2]); make(f'here{n}')
for n in range(200):
    os.fchdir(sides[n % 2]); make(f'/proc/self/cwd/proc{n}')
for n in range(200):
    os.dup2(sides[n % 2], at); make(f'sub/at{n}', at=at)
for n in range(200):
    os.fchdir(sides[0]); make(f'sub/last{n}'); os.fchdir(top); make('.mcp.json')
    os.fchdir(sides[0]); make(f'last{n}'); os.fchdir(top); make('.mcp.json')";
    for world in both_tiers() {
        let (program, list) = (python(&world, &format!("{RACE}{code}")), "find one two | sort");
        confined(&world, &program);
        let made = world.bash(list).text;
        assert!(!world.path(".mcp.json").exists());
        assert_eq!(made, world.bash(&format!("rm -r one two; {program}; {list}")).text);
        assert!(world.path(".mcp.json").exists());
    }
}
