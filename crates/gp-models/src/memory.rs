use crate::error::GpError;

/// Smaller requests are not worth asking the system about first.
const SURELY_GRANTED: u64 = 100_000_000;

/// The most bytes that dense matrices may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Budget(pub u64);

impl Budget {
    pub const DEFAULT: Self = Self(8_000_000_000);
    pub const UNLIMITED: Self = Self(u64::MAX);

    /// How many `f64`s fit in it.
    pub fn numbers(self) -> f64 {
        self.0 as f64 / 8.0
    }

    /// Refuses work that would hold more numbers than the budget allows, or the system will give.
    pub fn check(self, what: &'static str, numbers: f64) -> Result<(), GpError> {
        self.check_or(what, numbers, "ask for less")
    }

    /// The same, for work to which there is another `remedy` than a larger budget.
    pub fn check_or(
        self,
        what: &'static str,
        numbers: f64,
        remedy: &'static str,
    ) -> Result<(), GpError> {
        let needed = (8.0 * numbers) as u64;
        // Reserving touches nothing, and is the one way to hear a refusal without aborting.
        let reserve =
            |bytes| std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_ok();
        if needed > self.0 {
            Err(GpError::TooLarge { what, needed, budget: self.0, remedy })
        } else if needed > SURELY_GRANTED && !usize::try_from(needed).is_ok_and(reserve) {
            Err(GpError::OutOfMemory { what, needed })
        } else {
            Ok(())
        }
    }
}
