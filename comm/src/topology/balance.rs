//! Choosing the sides of a grid.

use crate::{Class, Error, Result};

/// Replaces the zeros in `sides` so that all multiply to `nodes`. The new sides are in falling
/// order, and the first and last of them are as close as they can be.
pub fn balance_dimensions(nodes: u32, sides: &mut [u32]) -> Result<()> {
    let given = sides.iter().filter(|&&side| side != 0);
    let product = given.clone().fold(1u32, |product, &side| product.saturating_mul(side));
    let free = sides.len() - given.count();
    if nodes == 0 || !nodes.is_multiple_of(product) || (free == 0 && product != nodes) {
        let reason = format!("no grid of {nodes} ranks has the dimensions that were given");
        return Err(Error::invalid(Class::Dims, reason));
    }
    let mut chosen = Search::best_factors(nodes / product, free).into_iter();
    for side in sides.iter_mut().filter(|side| **side == 0) {
        *side = chosen.next().unwrap_or(1);
    }
    Ok(())
}

/// Tries the falling lists of factors in lexical order, and keeps one with the least spread.
/// Between equal spreads, it prefers the list whose shortest sides are the longest.
struct Search {
    divisors: Vec<u32>,
    sides: usize,
    trial: Vec<u32>,
    best: Vec<u32>,
    best_spread: u32,
}

impl Search {
    /// The factors other than 1.
    fn best_factors(number: u32, sides: usize) -> Vec<u32> {
        let small = (1..=number.isqrt()).filter(|&divisor| number.is_multiple_of(divisor));
        let mut divisors: Vec<_> = small.flat_map(|divisor| [divisor, number / divisor]).collect();
        divisors.sort_unstable();
        divisors.dedup();
        let (trial, best) = (Vec::new(), Vec::new());
        let mut search = Self { divisors, sides, trial, best, best_spread: u32::MAX };
        search.extend(number);
        search.best
    }

    fn extend(&mut self, rest: u32) {
        let left = u32::try_from(self.sides - self.trial.len()).unwrap_or(u32::MAX);
        if rest == 1 {
            return self.consider(left > 0);
        }
        let longest = self.trial.last().copied().unwrap_or(rest).min(rest);
        // No side that is yet to come can leave the shortest longer than this.
        let shortest = f64::from(rest).powf(1.0 / f64::from(left.max(1))).round() as u32;
        for index in 1..self.divisors.partition_point(|&divisor| divisor <= longest) {
            let side = self.divisors[index];
            if self.trial.first().unwrap_or(&side).saturating_sub(shortest) > self.best_spread {
                return;
            }
            if rest.is_multiple_of(side) && side.saturating_pow(left) >= rest {
                self.trial.push(side);
                self.extend(rest / side);
                self.trial.pop();
            }
        }
    }

    fn consider(&mut self, padded_with_ones: bool) {
        let (Some(longest), Some(&shortest)) = (self.trial.first(), self.trial.last()) else {
            return;
        };
        let spread = longest - if padded_with_ones { 1 } else { shortest };
        let is_fuller = || {
            let by_length = self.trial.len().cmp(&self.best.len());
            by_length.then_with(|| self.trial.iter().rev().cmp(self.best.iter().rev())).is_gt()
        };
        if spread < self.best_spread || (spread == self.best_spread && is_fuller()) {
            (self.best, self.best_spread) = (self.trial.clone(), spread);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn balanced<const N: usize>(nodes: u32, mut sides: [u32; N]) -> Result<[u32; N]> {
        balance_dimensions(nodes, &mut sides).map(|()| sides)
    }

    #[test]
    fn three_sides_are_as_close_as_any() {
        for nodes in 1..400u32 {
            let [a, b, c] = balanced(nodes, [0; 3]).unwrap();
            assert!(a * b * c == nodes && a >= b && b >= c);
            let pairs = (1..=nodes).flat_map(|a| (1..=a.min(nodes / a)).map(move |b| (a, b)));
            let fitting = pairs.filter(|(a, b)| nodes % (a * b) == 0 && nodes / (a * b) <= *b);
            assert_eq!(fitting.map(|(a, b)| a - nodes / (a * b)).min(), Some(a - c));
        }
    }

    #[test]
    fn given_sides_stay_and_must_fit() {
        assert_eq!(balanced(60, [0, 3, 0]), Ok([5, 3, 4]));
        assert_eq!(balanced(1, []), Ok([]));
        assert!(balanced(7, [0, 3, 0]).is_err() && balanced(8, [2, 2]).is_err());
    }

    #[test]
    fn numbers_with_many_divisors_or_none_are_handled() {
        for nodes in [2_095_133_040, i32::MAX as u32, 1 << 30] {
            assert_eq!(balanced(nodes, [0; 7]).unwrap().iter().product::<u32>(), nodes);
            assert_eq!(balanced(nodes, [0; 100]).unwrap().iter().product::<u32>(), nodes);
        }
    }
}
