/// A mean of everything seen at first, and of about the last `SPAN` values after that.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Average<const SPAN: u32> {
    mean: f64,
    count: u32,
}

impl<const SPAN: u32> Average<SPAN> {
    #[inline]
    pub(crate) fn add(&mut self, value: f64) {
        self.count = SPAN.min(self.count + 1);
        self.mean += (value - self.mean) / f64::from(self.count);
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<f64> {
        (self.count > 0).then_some(self.mean)
    }
}
