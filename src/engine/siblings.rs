//! The engines of one fleet that run in this process. They share a thread, so while one handles an
//! input, it can look into the others.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use leasefs_api::ids::CheckoutId;

use crate::changes::Comparisons;
use crate::checkout::Checkout;
use crate::dispatch::Engine;

#[derive(Default)]
pub struct Siblings {
    engines: RefCell<Vec<Weak<RefCell<Engine>>>>,
    pub(crate) comparisons: Comparisons,
}

impl Siblings {
    pub(crate) fn add(&self, engine: &Rc<RefCell<Engine>>) {
        let mut engines = self.engines.borrow_mut();
        engines.retain(|it| it.strong_count() > 0);
        engines.push(Rc::downgrade(engine));
    }

    pub(crate) fn has_several(&self) -> bool {
        self.engines.borrow().len() > 1
    }
}

/// Visits every other checkout. Those that are borrowed further up the stack, as this one is, are left out.
pub fn each_other(checkout: &Checkout, mut visit: impl FnMut(&mut Checkout)) {
    for engine in checkout
        .siblings
        .engines
        .borrow()
        .iter()
        .filter_map(Weak::upgrade)
    {
        if let Ok(mut engine) = engine.try_borrow_mut() {
            engine.checkout.now = checkout.now;
            visit(&mut engine.checkout);
        }
    }
}

pub fn each(checkout: &mut Checkout, mut visit: impl FnMut(&mut Checkout)) {
    visit(checkout);
    each_other(checkout, visit);
}

/// `None` for a checkout that this process does not serve.
pub fn with<R>(
    checkout: &mut Checkout,
    id: &CheckoutId,
    visit: impl FnOnce(&mut Checkout) -> R,
) -> Option<R> {
    if checkout.fleet.here == *id {
        return Some(visit(checkout));
    }
    let (mut visit, mut result) = (Some(visit), None);
    each_other(checkout, |other| {
        if let Some(visit) = visit.take_if(|_| other.fleet.here == *id) {
            result = Some(visit(other));
        }
    });
    result
}
