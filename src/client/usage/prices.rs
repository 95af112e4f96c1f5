//! What tokens cost: a built-in table, under the user's own.

use std::collections::HashMap;

use serde::Deserialize;

use super::tokens::Tokens;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    pub dated: Option<String>,
    #[serde(default)]
    models: HashMap<String, Price>,
}

/// Dollars per million tokens. A cache rate that is left out is the input's.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Price {
    input: f64,
    output: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
    cache_write_1h: Option<f64>,
    long_prompt: Option<LongPrompt>,
}

/// A surcharge on the whole of a call whose prompt has more than `above` tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct LongPrompt {
    above: u64,
    input_factor: f64,
    output_factor: f64,
}

impl Prices {
    pub fn built_in() -> Self {
        toml::from_str(include_str!("prices.toml")).expect("a test reads the built-in prices")
    }

    /// The error says what is wrong with the text.
    pub fn overridden_by(&self, toml: &str) -> Result<Self, String> {
        let own: Self = toml::from_str(toml.trim_start_matches('\u{feff}'))
            .map_err(|error| error.to_string())?;
        if let Some((model, _)) = own.models.iter().find(|(_, price)| !price.is_sane()) {
            return Err(format!("the prices of {model} must be numbers from 0 up"));
        }
        let mut prices = self.clone();
        prices.models.extend(own.models);
        prices.dated = own.dated.or(prices.dated);
        Ok(prices)
    }

    /// In dollars. A similar name is never taken for the model: `o3-pro` is not priced as `o3`.
    pub fn cost(&self, model: &str, tokens: &Tokens) -> Option<f64> {
        let price = self
            .models
            .get(model)
            .or_else(|| self.models.get(without_date(model)?))?;
        let cache_write = price.cache_write.unwrap_or(price.input);
        let mut prompt = tokens.input as f64 * price.input
            + tokens.cache_read as f64 * price.cache_read.unwrap_or(price.input)
            + tokens.cache_write.saturating_sub(tokens.cache_write_1h) as f64 * cache_write
            + tokens.cache_write_1h as f64 * price.cache_write_1h.unwrap_or(cache_write);
        let mut answer = tokens.output as f64 * price.output;
        if let Some(long) = price
            .long_prompt
            .filter(|long| tokens.prompt() > long.above)
        {
            prompt *= long.input_factor;
            answer *= long.output_factor;
        }
        Some((prompt + answer) / 1e6)
    }
}

impl Price {
    fn is_sane(&self) -> bool {
        let cache = [self.cache_read, self.cache_write, self.cache_write_1h];
        let factors = self
            .long_prompt
            .map(|long| [long.input_factor, long.output_factor]);
        [self.input, self.output]
            .into_iter()
            .chain(cache.into_iter().flatten())
            .chain(factors.into_iter().flatten())
            .all(|rate| (0.0..f64::INFINITY).contains(&rate))
    }
}

fn without_date(model: &str) -> Option<&str> {
    ["-00000000", "-0000-00-00"].into_iter().find_map(|shape| {
        let (name, date) = model.split_at_checked(model.len().checked_sub(shape.len())?)?;
        (date.replace(|c: char| c.is_ascii_digit(), "0") == shape).then_some(name)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLION_OUT: Tokens = Tokens {
        input: 0,
        output: 1_000_000,
        cache_read: 0,
        cache_write: 0,
        cache_write_1h: 0,
    };

    #[test]
    fn a_dated_snapshot_has_its_models_price_and_a_namesake_has_none() {
        let cost = |model| Prices::built_in().cost(model, &MILLION_OUT);
        assert_eq!(cost("claude-sonnet-4-5-20250929"), Some(15.0));
        assert_eq!(cost("gpt-5-2025-08-07"), Some(10.0));
        assert_eq!(
            [cost("o3-pro"), cost("claude-opus-4-9"), cost("éééééé")],
            [None; 3]
        );
    }

    #[test]
    fn a_long_prompt_raises_the_price_of_the_whole_call() {
        let own = "[models.m]\ninput = 1\noutput = 2\nlong_prompt = { above = 500000, input_factor = 2, output_factor = 1.5 }";
        let prices = Prices::built_in().overridden_by(own).unwrap();
        let cost = |cache_read| {
            prices.cost(
                "m",
                &Tokens {
                    cache_read,
                    ..MILLION_OUT
                },
            )
        };
        assert_eq!([cost(500_000), cost(1_000_000)], [Some(2.5), Some(5.0)]);
    }

    #[test]
    fn mistakes_in_the_users_table_are_named() {
        let complaint = |own| Prices::built_in().overridden_by(own).unwrap_err();
        assert!(complaint("[models.m]\ninptu = 1").contains("inptu"));
        assert!(complaint("[models.m]\ninput = -1\noutput = nan").contains("from 0 up"));
    }
}
