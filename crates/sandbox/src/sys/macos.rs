//! The calls that only macOS has.

use std::io;

/// A process's arguments and environment, as `ps` reads them.
pub fn arguments_and_environment(process: i32) -> io::Result<Vec<u8>> {
    /// `ARG_MAX` in xnu's `bsd/sys/syslimits.h`.
    const MOST_BYTES: usize = 1 << 20;
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, process];
    let (mut buffer, mut length) = (vec![0_u8; MOST_BYTES], MOST_BYTES);
    // SAFETY: the kernel reads the three numbers of `name`, and writes at most `length` bytes to `buffer`.
    let result =
        unsafe { libc::sysctl(name.as_mut_ptr(), 3, buffer.as_mut_ptr().cast(), &mut length, std::ptr::null_mut(), 0) };
    nix::errno::Errno::result(result)?;
    buffer.truncate(length);
    Ok(buffer)
}
