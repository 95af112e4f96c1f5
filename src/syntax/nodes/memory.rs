//! Counts what tree-sitter allocates, so that a parse can be stopped before it takes too much.

use std::alloc::{Layout, handle_alloc_error};
use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Once;

use tree_sitter::{Allocator, Parser};

thread_local! {
    static BALANCE: Cell<isize> = const { Cell::new(0) };
}

/// A parser whose memory is counted.
pub fn parser() -> Parser {
    static INSTALLED: Once = Once::new();
    let allocator = Allocator {
        malloc,
        calloc,
        realloc,
        free,
    };
    // SAFETY: Every tree comes from a parser, and every parser from here, so nothing was allocated
    // before. The four functions are libc's, and never return null for memory that was asked for.
    INSTALLED.call_once(|| unsafe { tree_sitter::set_allocator(Some(allocator)) });
    Parser::new()
}

/// The bytes that tree-sitter has allocated on this thread, less those that it has freed on it.
pub fn balance() -> isize {
    BALANCE.get()
}

/// # Safety
/// `block` is null or a live block of libc's.
unsafe fn count(block: *mut c_void, sign: isize) {
    // SAFETY: As the caller promises.
    let size = unsafe { libc::malloc_usable_size(block) }.cast_signed();
    BALANCE.set(BALANCE.get().wrapping_add(sign * size));
}

/// # Safety
/// `block` is what libc returned when asked for `size` bytes.
unsafe fn counted(block: *mut c_void, size: usize) -> *mut c_void {
    if block.is_null() && size > 0 {
        handle_alloc_error(Layout::array::<u8>(size).unwrap_or(Layout::new::<u8>()));
    }
    // SAFETY: As the caller promises.
    unsafe { count(block, 1) };
    block
}

unsafe extern "C" fn malloc(size: usize) -> *mut c_void {
    // SAFETY: The block is fresh from libc.
    unsafe { counted(libc::malloc(size), size) }
}

unsafe extern "C" fn calloc(items: usize, size: usize) -> *mut c_void {
    // SAFETY: The block is fresh from libc.
    unsafe { counted(libc::calloc(items, size), items.saturating_mul(size)) }
}

unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: tree-sitter passes null or a block that it got from these functions.
    unsafe {
        count(block, -1);
        counted(libc::realloc(block, size), size)
    }
}

unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: tree-sitter passes null or a block that it got from these functions.
    unsafe {
        count(block, -1);
        libc::free(block);
    }
}
