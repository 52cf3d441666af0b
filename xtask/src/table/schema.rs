//! Which columns a model uses, and how each becomes numbers.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::kinds::{is_mostly_missing, kind_of, label_kind, target_kind};
use super::values::{Place, Reader};
use super::{Conventions, DateOrder, Table, labels};
use crate::output::note;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schema {
    pub inputs: Vec<Column>,
    pub target: Column,
    /// Those of the training file, which settle what a later file leaves open.
    pub(super) conventions: Conventions,
    /// Further targets, which are correlated with the first. These two are left out of a file that has none, so that
    /// the checksum of the first format still holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    other_targets: Vec<Column>,
    /// Each row's exposure or trials.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<Column>,
}

/// What the user has said about the columns.
pub struct Roles<'a> {
    /// One name, or several with commas between them. By default it is the last column that holds no sizes.
    pub target: Option<&'a str>,
    pub needed: Target,
    pub size: Option<&'a str>,
    /// If there are none, they are every other column that can serve.
    pub inputs: &'a [String],
    /// Those that hold labels, whatever they look like.
    pub labelled: &'a [String],
}

impl Roles<'_> {
    /// A last column of numbers is the target, and the rest are inputs.
    pub const USUAL: Self =
        Self { target: None, needed: Target::Number, size: None, inputs: &[], labelled: &[] };

    fn targets(&self, table: &Table) -> Result<Vec<usize>> {
        let last = table.names.len() - 1;
        let ends_with_size =
            self.size.is_some_and(|size| table.find(size).is_ok_and(|own| own == last));
        let Some(text) = self.target else {
            return Ok(vec![last.saturating_sub(ends_with_size.into())]);
        };
        if !text.contains(',') || table.find(text).is_ok() {
            return Ok(vec![table.find(text)?]);
        }
        let targets =
            text.split(',').map(|name| table.find(name.trim())).collect::<Result<Vec<_>>>()?;
        for (place, target) in targets.iter().enumerate() {
            ensure!(
                !targets[..place].contains(target),
                "--target names {:?} twice",
                table.names[*target]
            );
        }
        Ok(targets)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
}

#[derive(Clone, Serialize, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Number,
    /// Numbers with this currency sign.
    Money(String),
    /// With the name of the column that holds their times of day, if there is one.
    #[serde(rename = "instant")]
    Date {
        time: Option<String>,
    },
    Time,
    /// The first format did not tell the two apart.
    #[serde(rename = "date")]
    DateOrTime,
    /// A whole number from zero, as a target.
    Count,
    /// Labels with a column of x each. They are sorted, and each is as it was first written.
    Category(Vec<String>),
    /// The same, for labels that share one column of x, which holds their places in this list.
    Coded(Vec<String>),
}

/// What the model needs its target to be.
#[derive(Clone, Copy)]
pub enum Target {
    Number,
    Count,
    Classes { most: usize },
}

impl Column {
    /// None, unless it holds labels.
    pub fn labels(&self) -> &[String] {
        if let Kind::Category(labels) | Kind::Coded(labels) = &self.kind { labels } else { &[] }
    }

    /// The table's columns that it is read from.
    fn names(&self) -> impl Iterator<Item = &str> {
        let time = if let Kind::Date { time } = &self.kind { time.as_deref() } else { None };
        [self.name.as_str()].into_iter().chain(time)
    }

    /// What each of its columns in x stands for. In a category, two labels need one column, and more one each.
    pub fn features(&self) -> Vec<String> {
        match &self.kind {
            Kind::Number | Kind::Money(_) | Kind::Count => vec![self.name.clone()],
            Kind::Coded(labels) => vec![format!("{} ({} labels)", self.name, labels.len())],
            Kind::Date { time: Some(time) } => vec![format!("{} and {time} (in days)", self.name)],
            Kind::Date { time: None } | Kind::Time | Kind::DateOrTime => {
                vec![format!("{} (in days)", self.name)]
            }
            Kind::Category(labels) => labels
                .iter()
                .skip(usize::from(labels.len() == 2))
                .map(|label| format!("{} = {label}", self.name))
                .collect(),
        }
    }
}

impl Schema {
    /// Works out the columns from a training table. A note says why any column cannot be an input.
    pub fn infer(table: &Table, roles: &Roles<'_>, given: Conventions) -> Result<Self> {
        let path = table.path.display();
        let column =
            |(index, kind): (usize, Kind)| Column { name: table.names[index].clone(), kind };
        let numeric = |index, needed| Ok(column((index, target_kind(table, index, needed)?)));
        let mut taken = roles.targets(table)?;
        let mut targets =
            taken.iter().map(|&index| numeric(index, roles.needed)).collect::<Result<Vec<_>>>()?;
        let labelled =
            roles.labelled.iter().map(|name| table.find(name)).collect::<Result<Vec<_>>>()?;
        ensure!(
            !labelled.iter().any(|index| taken.contains(index)),
            "--labels names the target; for classes, use --likelihood softmax"
        );
        let size = roles.size.map(|name| table.find(name)).transpose()?;
        ensure!(
            size.is_none_or(|size| !taken.contains(&size)),
            "the column of exposures or trials cannot be the target; name the target with --target"
        );
        let inputs = roles.inputs;
        let kind_of = |table, index| {
            if labelled.contains(&index) {
                Ok(label_kind(table, index, &labels::of_column(table, index)))
            } else {
                kind_of(table, index)
            }
        };
        let mut chosen = Vec::new();
        for name in inputs {
            let index = table.find(name)?;
            ensure!(
                !taken.contains(&index),
                "{name:?} is the target, so it cannot be an input too"
            );
            match kind_of(table, index)? {
                Ok(kind) => chosen.push((index, kind)),
                Err(reason) => bail!("{path}: column {name:?} {reason}; leave it out of --inputs"),
            }
        }
        taken.extend(size);
        for index in
            (0..table.names.len()).filter(|index| inputs.is_empty() && !taken.contains(index))
        {
            let name = &table.names[index];
            let kind = match name {
                _ if name.is_empty() => Err("has no name"),
                _ if is_mostly_missing(table, index) => Err("is missing in most rows"),
                _ => kind_of(table, index)?,
            };
            match kind {
                Ok(kind) => chosen.push((index, kind)),
                Err(reason) => note!("column {} ({name:?}) {reason}, and is left out", index + 1),
            }
        }
        ensure!(
            !chosen.is_empty(),
            "{path}: there is no input column; the columns are {:?}",
            table.names
        );
        join_times(table, &mut chosen);
        chosen.sort_by_key(|(_, kind)| matches!(kind, Kind::Coded(_)));

        let mut schema = Self {
            inputs: chosen.into_iter().map(column).collect(),
            target: targets.remove(0),
            conventions: Conventions::default(),
            other_targets: targets,
            size: size.map(|index| column((index, Kind::Number))),
        };
        let places = schema.places(table, true)?;
        schema.conventions = Reader::new(table, &places, given, Conventions::default()).conventions;
        Ok(schema)
    }

    pub fn targets(&self) -> Vec<&Column> {
        [&self.target].into_iter().chain(&self.other_targets).collect()
    }

    /// What each column of x stands for.
    pub fn features(&self) -> Vec<String> {
        self.inputs.iter().flat_map(Column::features).collect()
    }

    /// Whether this column of x holds dates or times.
    pub fn is_in_days(&self, column: usize) -> bool {
        matches!(self.kind(column), Some(Kind::Date { .. } | Kind::Time | Kind::DateOrTime))
    }

    /// Whether this column of x marks one label of several.
    pub fn is_of_labels(&self, column: usize) -> bool {
        matches!(self.kind(column), Some(Kind::Category(_)))
    }

    fn kind(&self, column: usize) -> Option<&Kind> {
        let mut kinds =
            self.inputs.iter().flat_map(|input| input.features().into_iter().map(|_| &input.kind));
        kinds.nth(column)
    }

    /// The names that a file must have.
    pub fn input_names(&self) -> Vec<&str> {
        self.inputs.iter().flat_map(Column::names).collect()
    }

    /// The columns of x that hold the codes of labels. They are its last.
    pub fn coded(&self) -> Range<usize> {
        let all: usize = self.inputs.iter().map(|column| column.features().len()).sum();
        let coded = self.inputs.iter().filter(|column| matches!(column.kind, Kind::Coded(_)));
        all - coded.count()..all
    }

    /// Where each input is in this table, then any size, and then the targets. Only targets need their sizes.
    pub(super) fn places(&self, table: &Table, with_target: bool) -> Result<Vec<Place<'_>>> {
        let mut taken = Vec::new();
        let mut places = Vec::new();
        let size = self.size.iter().filter(|size| with_target || table.find(&size.name).is_ok());
        let targets = self.targets().into_iter().filter(|_| with_target);
        for column in self.inputs.iter().chain(size).chain(targets) {
            // A size may be an input too.
            if self.size.as_ref().is_some_and(|size| std::ptr::eq(size, column)) {
                taken.clear();
            }
            let indices =
                column.names().map(|name| table.find(name)).collect::<Result<Vec<_>>>()?;
            for &index in &indices {
                ensure!(
                    !taken.contains(&index),
                    "{}: column {:?} would have to stand for two of the model's, whose names differ only in case; add the other",
                    table.path.display(),
                    table.names[index],
                );
                taken.push(index);
            }
            places.push(Place {
                index: indices[0],
                time: indices.get(1).copied(),
                kind: &column.kind,
            });
        }
        Ok(places)
    }
}

/// Makes one input of each column of times and a column of whole days that stands next to it.
fn join_times(table: &Table, chosen: &mut Vec<(usize, Kind)>) {
    let is_of_days = |index: usize| {
        let read = |cell| DateOrder::ALL.iter().find_map(|order| order.parse(cell));
        table
            .records
            .iter()
            .filter_map(|record| read(record.cell(index)))
            .all(|days| days.fract() == 0.0)
    };
    let mut times: Vec<usize> =
        chosen.iter().filter(|(_, kind)| *kind == Kind::Time).map(|(index, _)| *index).collect();
    times.sort_unstable();
    for time in times {
        let is_open = |(index, kind): &&mut (usize, Kind)| {
            index.abs_diff(time) == 1 && *kind == Kind::Date { time: None } && is_of_days(*index)
        };
        if let Some((date, kind)) =
            chosen.iter_mut().filter(is_open).min_by_key(|(index, _)| *index)
        {
            note!(
                "{:?} is read as the time of day of {:?}; if it is a duration, move it away from that column",
                table.names[time],
                table.names[*date]
            );
            *kind = Kind::Date { time: Some(table.names[time].clone()) };
            chosen.retain(|(index, _)| *index != time);
        }
    }
}
