//! The system calls that a sandbox is refused, because namespaces leave them open.
//!
//! A read-only mount does not stop a connection to a Unix socket in it, and a virtual machine's socket has no namespace.

use std::collections::BTreeMap;

use seccompiler::SeccompCmpArgLen::Dword;
use seccompiler::SeccompCmpOp::{MaskedEq, Ne};
use seccompiler::{BackendError, BpfProgram, SeccompAction, SeccompCondition, SeccompFilter, SeccompRule};

/// On x86-64, each call has a second number with this bit.
const X32: i64 = 0x4000_0000;
/// The bits of a socket's type that are no flags.
const TYPE_BITS: u64 = 0xf;

/// The filter, as bubblewrap reads it. A program for another architecture, such as a 32-bit one, is killed.
pub(super) fn filter() -> Result<Vec<u8>, BackendError> {
    let is_not = |family: i32| SeccompCondition::new(0, Dword, Ne, family as u64);
    let other_family =
        [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(is_not).into_iter().collect::<Result<_, _>>()?;
    // One of a pair of these could still send to any path.
    let datagrams = [libc::SOCK_DGRAM, libc::SOCK_RAW]
        .map(|kind| SeccompRule::new(vec![SeccompCondition::new(1, Dword, MaskedEq(TYPE_BITS), kind as u64)?]));
    let mut rules = BTreeMap::from([
        (libc::SYS_socket, vec![SeccompRule::new(other_family)?]),
        (libc::SYS_socketpair, datagrams.into_iter().collect::<Result<_, _>>()?),
    ]);
    // io_uring makes sockets by itself, and the kernel's keyrings have the user's secrets.
    let always = [libc::SYS_io_uring_setup, libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key];
    rules.extend(always.map(|call| (call, Vec::new())));
    if cfg!(target_arch = "x86_64") {
        rules.extend(rules.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
    }
    let refused = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refused, std::env::consts::ARCH.try_into()?)?;
    let bytes =
        |it: &seccompiler::sock_filter| [&it.code.to_ne_bytes()[..], &[it.jt, it.jf], &it.k.to_ne_bytes()].concat();
    Ok(BpfProgram::try_from(filter)?.iter().flat_map(bytes).collect())
}
