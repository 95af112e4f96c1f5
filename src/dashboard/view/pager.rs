//! A list's count, and the way to the rest of it.

use leasefs_api::Page;

use super::words::grouped;
use crate::address::Address;

pub struct Paged<T> {
    pub rows: Vec<T>,
    pub pager: Pager,
}

pub struct Pager {
    pub list: &'static str,
    pub total: String,
    /// Such as `51–100`.
    pub range: String,
    /// Empty when there is only one page.
    pub turns: Vec<Turn>,
}

/// A link to another page. At either end it stays, and leads nowhere, so that it keeps the focus.
pub struct Turn {
    pub label: &'static str,
    pub sign: char,
    pub link: String,
    pub is_here: bool,
}

impl Pager {
    /// `list` is the parameter of the address that holds the page's number.
    pub fn new<T>(page: &Page<T>, address: &Address, list: &'static str) -> Self {
        let (number, last) = (page.number, page.total.div_ceil(page.size));
        let skipped = ((number - 1) * page.size) as u64;
        let turn = |(label, sign, to): (_, _, usize)| {
            let to = to.min(last).max(1);
            let value = if to == 1 {
                String::new()
            } else {
                to.to_string()
            };
            Turn {
                label,
                sign,
                link: address.with(&[(list, &value)]),
                is_here: to == number,
            }
        };
        let turns = [
            ("First", '«', 1),
            ("Previous", '‹', number - 1),
            ("Next", '›', number + 1),
            ("Last", '»', last),
        ];
        Self {
            list,
            total: grouped(page.total as u64),
            range: format!(
                "{}–{}",
                grouped(skipped + 1),
                grouped(skipped + page.rows.len() as u64)
            ),
            turns: turns.into_iter().filter(|_| last > 1).map(turn).collect(),
        }
    }
}

impl<T> Paged<T> {
    /// The page of `all` that the address chooses.
    pub fn of<S>(
        all: Vec<S>,
        address: &Address,
        list: &'static str,
        size: usize,
        row: impl FnMut(S) -> T,
    ) -> Self {
        let page = Page::of(all, address.page(list), size).map(row);
        Self {
            pager: Pager::new(&page, address, list),
            rows: page.rows,
        }
    }

    /// A page that the engine has cut already.
    pub fn from_page<S>(
        page: &Page<S>,
        address: &Address,
        list: &'static str,
        row: impl FnMut(&S) -> T,
    ) -> Self {
        Self {
            pager: Pager::new(page, address, list),
            rows: page.rows.iter().map(row).collect(),
        }
    }
}
