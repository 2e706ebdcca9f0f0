//! Where entries lie while they wait. None ever moves, and a new one takes the place that was freed last,
//! which is still in the processor's cache.

use std::hint::black_box;
use std::ops::{Index, IndexMut};

use super::Ranked;
use crate::Time;

/// Nodes that are fetched from memory together.
pub(super) const BATCH: usize = 16;

/// When an entry is due, then its serial number.
pub(super) type Order = (Time, u64);

#[derive(Debug)]
#[repr(C)]
pub(super) struct Node<E> {
    /// No other entry of this queue has had it.
    pub(super) serial: u64,
    pub(super) entry: Option<E>,
    /// Its tenant's account at its level, and its position in its lane there.
    pub(super) account: u32,
    pub(super) position: u32,
}

impl<E: Ranked> Node<E> {
    #[inline(always)]
    pub(super) fn waiting(&self) -> &E {
        self.entry.as_ref().expect("the node is taken")
    }

    #[inline(always)]
    pub(super) fn order(&self) -> Order {
        (self.waiting().due(), self.serial)
    }
}

#[derive(Debug)]
pub(super) struct Nodes<E> {
    pub(super) all: Vec<Node<E>>,
    free: Vec<u32>,
}

impl<E> Nodes<E> {
    pub(super) fn new() -> Self {
        Self { all: Vec::new(), free: Vec::new() }
    }

    #[inline]
    pub(super) fn taken(&self) -> usize {
        self.all.len() - self.free.len()
    }

    /// A node with no entry.
    #[inline(always)]
    pub(super) fn allocate(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| self.add())
    }

    #[inline(always)]
    pub(super) fn release(&mut self, node: u32) {
        self.free.push(node);
    }

    #[inline(never)]
    fn add(&mut self) -> u32 {
        self.all.push(Node { serial: 0, entry: None, account: 0, position: 0 });
        u32::try_from(self.all.len()).expect("fewer than 2^32 entries wait") - 1
    }

    /// Reads these nodes now, so that the processor waits for memory once and not for each.
    #[inline(never)]
    pub(super) fn fetch<'a>(&self, nodes: impl Iterator<Item = &'a u32>) {
        let nodes = nodes.filter_map(|&node| self.all.get(node as usize));
        let touch = |node: &Node<E>| node.serial ^ u64::from(node.entry.is_some()) ^ u64::from(node.position);
        black_box(nodes.map(touch).fold(0, u64::wrapping_add));
    }
}

impl<E> Index<u32> for Nodes<E> {
    type Output = Node<E>;

    #[inline(always)]
    fn index(&self, node: u32) -> &Node<E> {
        &self.all[node as usize]
    }
}

impl<E> IndexMut<u32> for Nodes<E> {
    #[inline(always)]
    fn index_mut(&mut self, node: u32) -> &mut Node<E> {
        &mut self.all[node as usize]
    }
}
