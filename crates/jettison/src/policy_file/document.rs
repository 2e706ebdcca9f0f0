//! A parsed TOML document whose values know their place in the text.

use std::ops::Range;

use jettison_core::policy::Step;
use toml::Spanned;
use toml::de::DeValue;

pub(super) type Node<'i> = Spanned<DeValue<'i>>;

fn child<'a, 'i>(node: &'a Node<'i>, step: &Step) -> Option<&'a Node<'i>> {
    match step {
        Step::Key(key) => node.get_ref().get(key.as_str()),
        Step::Index(index) => node.get_ref().get(*index),
    }
}

/// The values on the way to `at`, as far as they exist.
pub(super) fn along<'a, 'i>(root: &'a Node<'i>, at: &'a [Step]) -> impl Iterator<Item = &'a Node<'i>> {
    at.iter().scan(root, |node, step| child(node, step).inspect(|next| *node = next))
}

pub(super) fn get<'a, 'i>(root: &'a Node<'i>, at: &[Step]) -> Option<&'a Node<'i>> {
    at.iter().try_fold(root, child)
}

fn get_mut<'a, 'i>(root: &'a mut Node<'i>, at: &[Step]) -> Option<&'a mut Node<'i>> {
    at.iter().try_fold(root, |node, step| match (node.get_mut(), step) {
        (DeValue::Table(table), Step::Key(key)) => table.get_mut(key.as_str()),
        (DeValue::Array(array), Step::Index(index)) => array.get_mut(*index),
        _ => None,
    })
}

/// Where the last key of `at` is written.
pub(super) fn key_span(root: &Node<'_>, at: &[Step]) -> Option<Range<usize>> {
    let (Step::Key(key), parent) = at.split_last()? else { return None };
    Some(get(root, parent)?.get_ref().as_table()?.get_key_value(key.as_str())?.0.span())
}

/// Takes the value at `at` out, and returns it.
pub(super) fn remove<'i>(root: &mut Node<'i>, at: &[Step]) -> Option<Node<'i>> {
    let (last, parent) = at.split_last()?;
    match (get_mut(root, parent)?.get_mut(), last) {
        (DeValue::Table(table), Step::Key(key)) => table.remove(key.as_str()),
        (DeValue::Array(array), Step::Index(index)) if *index < array.len() => {
            let mut items = array.to_vec();
            let removed = items.remove(*index);
            *array = items.into_iter().collect();
            Some(removed)
        }
        _ => None,
    }
}

/// Adds `key` to the table at `at`, unless it is there already.
pub(super) fn insert<'i>(root: &mut Node<'i>, at: &[Step], key: &str, value: Node<'i>) {
    if let Some(DeValue::Table(table)) = get_mut(root, at).map(Spanned::get_mut) {
        table.entry(Spanned::new(value.span(), key.to_owned().into())).or_insert(value);
    }
}

/// Lets `edit` change every string.
pub(super) fn edit_strings(
    node: &mut Node<'_>,
    at: &mut Vec<Step>,
    edit: &mut impl FnMut(&[Step], &str) -> Option<String>,
) {
    let children: Vec<(Step, &mut Node<'_>)> = match node.get_mut() {
        DeValue::String(text) => {
            if let Some(edited) = edit(at, text) {
                *text = edited.into();
            }
            return;
        }
        DeValue::Table(table) => {
            table.iter_mut().map(|(key, value)| ((&**key.get_ref()).into(), value)).collect()
        }
        DeValue::Array(array) => {
            array.iter_mut().enumerate().map(|(index, item)| (index.into(), item)).collect()
        }
        _ => return,
    };
    for (step, child) in children {
        at.push(step);
        edit_strings(child, at, edit);
        at.pop();
    }
}
