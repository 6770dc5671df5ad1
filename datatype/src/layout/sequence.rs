//! Compiling a list of layouts into the simplest shape that holds them.

use super::{Entry, Layout, Run, Shape};

/// Layouts that follow each other in the packed stream.
#[derive(Default)]
pub(crate) struct SequenceBuilder {
    parts: Vec<Layout>,
    /// The runs that follow `parts`, with neighbours joined.
    runs: Vec<Run>,
    /// The only part so far, if it is quicker to copy as it is than as runs.
    sole: Option<Layout>,
}

impl SequenceBuilder {
    pub fn push(&mut self, part: Layout) {
        let is_first = self.parts.is_empty() && self.runs.is_empty();
        self.sole = (is_first && part.is_sieved()).then(|| part.clone());
        if part.is_run() {
            self.push_run(Run { offset: part.start, len: part.size });
        } else if let Some(runs) = part.few_runs() {
            runs.into_iter().for_each(|run| self.push_run(run));
        } else {
            self.close_runs();
            self.parts.push(part);
        }
    }

    fn push_run(&mut self, run: Run) {
        match self.runs.last_mut() {
            Some(last) if last.offset.wrapping_add_unsigned(last.len) == run.offset => {
                last.len += run.len;
            }
            _ => self.runs.push(run),
        }
    }

    fn close_runs(&mut self) {
        if !self.runs.is_empty() {
            self.parts.push(compile_runs(&std::mem::take(&mut self.runs)));
        }
    }

    pub fn finish(mut self) -> Layout {
        if let Some(sole) = self.sole {
            return sole;
        }
        self.close_runs();
        if self.parts.len() <= 1 {
            return self.parts.pop().unwrap_or(Layout::run(0));
        }
        let size = self.parts.iter().map(|part| part.size).sum();
        let parts = entries(self.parts.into_iter().map(|part| (part.size, part)));
        Layout { start: 0, size, shape: Shape::Parts(parts.collect()) }
    }
}

/// Finds what is regular in one or more runs.
fn compile_runs(runs: &[Run]) -> Layout {
    let size = runs.iter().map(|run| run.len).sum();
    let first = runs[0];
    if runs.iter().any(|run| run.len != first.len) {
        let runs = entries(runs.iter().map(|run| (run.len, run.offset)));
        return Layout { start: 0, size, shape: Shape::Runs(runs.collect()) };
    }
    let mut strides = runs.windows(2).map(|pair| pair[1].offset.wrapping_sub(pair[0].offset));
    let stride = strides.next().unwrap_or(0);
    if strides.all(|next| next == stride) {
        return Layout::run(first.len).repeated(runs.len(), stride).shifted(first.offset);
    }
    let offsets = runs.iter().map(|run| run.offset).collect();
    Layout { start: 0, size, shape: Shape::EqualRuns(first.len, offsets) }
}

/// Turns lengths into running totals.
fn entries<T>(members: impl Iterator<Item = (usize, T)>) -> impl Iterator<Item = Entry<T>> {
    let mut end = 0;
    members.map(move |(len, place)| {
        end += len;
        Entry { end, place }
    })
}
