//! Finds bubblewrap, tries it, and gives it the arguments for a command.

use std::ffi::{OsStr, OsString};
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use command_fds::CommandFdExt;
use depute_messages::rule::Access;

use super::mounts::{Mount, Mounts};
use super::placeholders::{Placeholders, Placing};
use super::process::{self, End, Launch};
use super::{Commands, CommandsError, seccomp, writable};

const ISOLATION: [&str; 11] = [
    "--unshare-all",
    "--unshare-user",
    "--disable-userns",
    "--cap-drop",
    "ALL",
    "--new-session",
    "--die-with-parent",
    "--proc",
    "/proc",
    "--dev",
    "/dev",
];
/// Each may take a file descriptor, of which a process often has 1,024.
const MAX_MOUNTS: usize = 500;

pub(super) struct Sandbox {
    program: PathBuf,
    filter: Vec<u8>,
    placeholders: Placeholders,
}

impl Sandbox {
    pub(super) async fn start(commands: &Commands) -> Result<Self, CommandsError> {
        let folders = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
        // A command could have put one in the workspace.
        let is_trusted = |file: &PathBuf| file.is_absolute() && !file.starts_with(commands.workspace.root.real());
        let program = folders.iter().map(|folder| folder.join("bwrap")).filter(is_trusted).find(|file| file.is_file());
        let missing =
            "there is no `bwrap` on the PATH; install bubblewrap 0.11 or later, as with `apt-get install bubblewrap`";
        let program = program.ok_or_else(|| CommandsError::Sandbox(missing.to_owned()))?;
        let filter = seccomp::filter().map_err(|error| CommandsError::Sandbox(error.to_string()))?;
        let sandbox = Self { program, filter, placeholders: Placeholders::default() };

        let tried = async {
            let launch = sandbox.prepare(commands, &Access::default(), "true")?;
            process::run(launch, Duration::from_secs(30), || false).await
        };
        let said = match tried.await {
            Ok((End::Exited(0), _)) => return Ok(sandbox),
            Ok((_, output)) => output.lines().next().unwrap_or("bubblewrap failed").to_owned(),
            Err(error) => error.to_string(),
        };
        let advice = match &said {
            said if said.contains("Unknown option") => "install bubblewrap 0.11 or later",
            said if said.contains("overlay") => "it needs Linux 5.11 or later, and a workspace with no mount inside it",
            _ => {
                "it needs user namespaces, which most containers forbid, and Ubuntu without an AppArmor profile for bwrap"
            }
        };
        Err(CommandsError::Sandbox(format!("{said}; {advice}")))
    }

    pub(super) fn prepare(&self, commands: &Commands, access: &Access, script: &str) -> io::Result<Launch> {
        let placing = Placing::new(&self.placeholders, commands.workspace.root.real())?;
        let Mounts(mounts) = Mounts::plan(commands, access, &placing)?;
        if mounts.len() > MAX_MOUNTS {
            return Err(io::Error::other(format!(
                "the rules match over {MAX_MOUNTS} files; name their folders instead"
            )));
        }
        let (filter, mut writer) = io::pipe()?;
        writer.write_all(&self.filter)?;

        let mut line = CommandLine { words: vec![self.program.clone().into()], files: Vec::new() };
        line.words.extend(ISOLATION.map(OsString::from));
        line.words.extend(writable::has_network(commands, access).then(|| "--share-net".into()));
        line.add_file("--seccomp", filter.into());
        for (path, mount) in &mounts {
            match mount {
                Mount::ReadOnly => line.add_file("--ro-bind-fd", open_exactly(path)?),
                Mount::Writable => line.add_file("--bind-fd", open_exactly(path)?),
                Mount::Copy => line.add(["--overlay-src".as_ref(), path.as_ref(), "--tmp-overlay".as_ref()]),
                Mount::Scratch => line.add(["--tmpfs".as_ref()]),
                Mount::Hidden if path.is_dir() => {
                    line.add(["--tmpfs".as_ref(), path.as_ref(), "--remount-ro".as_ref()])
                }
                // An empty file, since `git diff` fails at one that it cannot read.
                Mount::Hidden => line.add_file("--ro-bind-data", File::open("/dev/null")?.into()),
                Mount::Symlink(target) => line.add(["--symlink".as_ref(), target.as_ref()]),
            }
            line.add([path.as_ref()]);
        }
        line.add(["--remount-ro", "/", "--chdir"].map(OsStr::new));
        line.add([commands.workspace.root.real().as_ref(), "--".as_ref()]);

        let mut launch = Launch::new(commands, &line.words, script);
        launch.command.preserved_fds(line.files);
        launch.guard = Some(Box::new(placing));
        Ok(launch)
    }
}

struct CommandLine {
    words: Vec<OsString>,
    /// The open files that the words name by number.
    files: Vec<OwnedFd>,
}

impl CommandLine {
    fn add<const N: usize>(&mut self, words: [&OsStr; N]) {
        self.words.extend(words.map(OsStr::to_owned));
    }

    fn add_file(&mut self, option: &str, file: OwnedFd) {
        self.words.extend([option.into(), file.as_raw_fd().to_string().into()]);
        self.files.push(file);
    }
}

/// Opens `path` unless it now has a symlink on the way, by which another command could have anything mounted in its place.
fn open_exactly(path: &Path) -> io::Result<OwnedFd> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_PATH).open(path)?;
    let is_same = Path::new("/proc/self/fd").join(file.as_raw_fd().to_string()).read_link()? == path;
    is_same
        .then(|| file.into())
        .ok_or_else(|| io::Error::other(format!("{} has just moved; try again", path.display())))
}
