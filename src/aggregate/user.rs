//! A user's DataFusion aggregate function, with one DataFusion accumulator for each slot.

use std::cell::RefCell;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_empty_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::{internal_datafusion_err, plan_datafusion_err};
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{self, AggregateUDF};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::{Column, lit};
use datafusion::scalar::ScalarValue;
use rowtime_udfs::types::canonical;

use super::{Accumulator, Action, AggregateFunction, Argument, Bound, NO_SLOT};
use crate::dataflow::snapshot;
use crate::error::Result;

/// What a call says besides its arguments.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Modifiers {
    pub distinct: bool,
    pub ignore_nulls: bool,
}

/// Binds `function` to `arguments`, all of which it takes as columns, constants too.
pub(crate) fn bind_user(
    function: &Arc<AggregateUDF>,
    arguments: &[Argument],
    modifiers: Modifiers,
) -> Result<Bound, String> {
    let user = UserFunction::try_new(function, arguments, modifiers)
        .map_err(|error| format!("function {}: {}", function.name(), error.message()))?;
    let parameters = arguments.iter().map(Argument::column_type).collect();
    Ok(Bound { function: Arc::new(user), parameters })
}

#[derive(Debug, Clone)]
struct UserFunction {
    call: Arc<AggregateFunctionExpr>,
    /// The arguments as the function takes them, which need not be in SQL types.
    fields: Vec<FieldRef>,
    return_type: DataType,
}

impl UserFunction {
    fn try_new(
        function: &Arc<AggregateUDF>,
        arguments: &[Argument],
        modifiers: Modifiers,
    ) -> datafusion::error::Result<Self> {
        let field = |(at, argument): (usize, &Argument)| {
            Arc::new(Field::new(format!("argument{at}"), argument.column_type(), true))
        };
        let given: Vec<_> = arguments.iter().enumerate().map(field).collect();
        let fields = fields_with_udf(&given, function.as_ref())?;
        let mut expressions: Vec<Arc<dyn PhysicalExpr>> = Vec::new();
        for (at, (argument, field)) in arguments.iter().zip(&fields).enumerate() {
            expressions.push(match &argument.constant {
                Some(value) => lit(value.cast_to(field.data_type())?),
                None => Arc::new(Column::new(field.name(), at)),
            });
        }
        let call = AggregateExprBuilder::new(function.clone(), expressions)
            .schema(Arc::new(Schema::new(fields.clone())))
            .alias(function.name())
            .with_distinct(modifiers.distinct)
            .with_ignore_nulls(modifiers.ignore_nulls)
            .build()?;
        // Some functions check their arguments only here.
        call.create_accumulator()?;
        let returns = call.field().data_type().clone();
        let return_type = canonical(&returns)
            .ok_or_else(|| plan_datafusion_err!("it returns {returns}, which has no SQL type"))?;
        Ok(Self { call: Arc::new(call), fields, return_type })
    }

    fn group_from(&self, state: &[ArrayRef]) -> Result<Group> {
        let mut group = self.call.create_accumulator()?;
        group.merge_batch(state)?;
        Ok(group)
    }

    /// Reading a state may empty its accumulator, so `group` is made anew from what was read.
    fn state_of(&self, group: &mut Group) -> Result<Vec<ArrayRef>> {
        let state = group.state()?;
        let state: Vec<_> = state.iter().map(ScalarValue::to_array).collect::<Result<_, _>>()?;
        *group = self.group_from(&state)?;
        Ok(state)
    }
}

impl AggregateFunction for UserFunction {
    fn return_type(&self) -> DataType {
        self.return_type.clone()
    }

    /// DataFusion's `retract_batch` may assume that the oldest row goes first.
    fn can_undo(&self) -> bool {
        false
    }

    fn merges_exactly(&self) -> bool {
        false
    }

    fn accumulator(&self) -> Box<dyn Accumulator> {
        Box::new(Groups {
            function: self.clone(),
            groups: RefCell::default(),
            sizes: Vec::new(),
            total_size: 0,
        })
    }
}

type Group = Box<dyn logical_expr::Accumulator>;

struct Groups {
    function: UserFunction,
    /// `None` for an empty slot. Saving has to replace each group that it reads.
    groups: RefCell<Vec<Option<Group>>>,
    /// Asking a group for its size can take as long as the group is large, so these are kept.
    sizes: Vec<usize>,
    total_size: usize,
}

fn cast_exactly(column: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(column, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

impl Groups {
    fn group(&mut self, slot: u32) -> Result<&mut Group> {
        Ok(match &mut self.groups.get_mut()[slot as usize] {
            Some(group) => group,
            empty => empty.insert(self.function.call.create_accumulator()?),
        })
    }

    fn measure(&mut self, slot: usize) {
        self.total_size -= self.sizes[slot];
        self.sizes[slot] = self.groups.get_mut()[slot].as_ref().map_or(0, |group| group.size());
        self.total_size += self.sizes[slot];
    }

    /// Gives the slot that `action` may have changed.
    fn step(
        &mut self,
        action: Action,
        columns: &[ArrayRef],
        values: &mut Vec<ScalarValue>,
    ) -> Result<u32> {
        match action {
            // One row at a time, or a DOUBLE result could depend on where batches are cut.
            Action::Add { slot, row } => {
                let row: Vec<_> = columns.iter().map(|c| c.slice(row as usize, 1)).collect();
                self.group(slot)?.update_batch(&row)?;
                Ok(slot)
            }
            Action::Undo { .. } => Err(internal_datafusion_err!("a UDAF cannot undo").into()),
            Action::Merge { into, from } => {
                if let Some(from) = &mut self.groups.get_mut()[from as usize] {
                    let state = self.function.state_of(from)?;
                    self.group(into)?.merge_batch(&state)?;
                }
                Ok(into)
            }
            Action::Clear(slot) => {
                self.groups.get_mut()[slot as usize] = None;
                Ok(slot)
            }
            // Unlike `state`, `evaluate` is bound by its contract to leave the group intact.
            Action::Emit(slot) => {
                values.push(self.group(slot)?.evaluate()?);
                Ok(slot)
            }
            Action::EmitNull => {
                values.push(self.function.call.field().data_type().try_into()?);
                Ok(NO_SLOT)
            }
        }
    }
}

fn additions(slots: &[u32]) -> impl Iterator<Item = (u32, Action)> {
    let rows = (0..).zip(slots).filter(|&(_, &slot)| slot != NO_SLOT);
    rows.map(|(row, &slot)| (slot, Action::Add { slot, row }))
}

impl Accumulator for Groups {
    fn resize(&mut self, slots: usize) {
        let slots = slots.max(self.sizes.len());
        self.groups.get_mut().resize_with(slots, || None);
        self.sizes.resize(slots, 0);
    }

    fn add(&mut self, slots: &[u32], arguments: &[ArrayRef]) -> Result<()> {
        let actions: Vec<_> = additions(slots).map(|(_, add)| add).collect();
        self.perform(&actions, arguments).map(drop)
    }

    fn add_and_emit(&mut self, slots: &[u32], arguments: &[ArrayRef]) -> Result<ArrayRef> {
        let actions = additions(slots).flat_map(|(slot, add)| [add, Action::Emit(slot)]);
        self.perform(&actions.collect::<Vec<_>>(), arguments)
    }

    fn drain(&mut self, slots: &[u32]) -> Result<ArrayRef> {
        let actions = slots.iter().flat_map(|&slot| [Action::Emit(slot), Action::Clear(slot)]);
        self.perform(&actions.collect::<Vec<_>>(), &[])
    }

    fn perform(&mut self, actions: &[Action], arguments: &[ArrayRef]) -> Result<ArrayRef> {
        let columns = arguments.iter().zip(&self.function.fields);
        let columns = columns.map(|(column, field)| cast_exactly(column, field.data_type()));
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        let mut values = Vec::new();
        let changed = actions.iter().map(|&action| self.step(action, &columns, &mut values));
        let mut changed: Vec<_> = changed.collect::<Result<_>>()?;
        changed.retain(|&slot| slot != NO_SLOT);
        changed.sort_unstable();
        changed.dedup();
        changed.into_iter().for_each(|slot| self.measure(slot as usize));
        if values.is_empty() {
            return Ok(new_empty_array(&self.function.return_type));
        }
        cast_exactly(&ScalarValue::iter_to_array(values)?, &self.function.return_type)
    }

    fn bytes(&self) -> usize {
        self.sizes.capacity() * size_of::<(Option<Group>, usize)>() + self.total_size
    }

    /// Which slots are in use, and their states as an Arrow IPC stream of one batch each.
    fn save(&self, slots: Option<&[u32]>) -> Result<Vec<u8>> {
        let mut groups = self.groups.borrow_mut();
        let slots = slots.map_or_else(|| (0..groups.len() as u32).collect(), <[u32]>::to_vec);
        let used: Vec<_> = slots.iter().map(|&slot| groups[slot as usize].is_some()).collect();
        let mut writer = None;
        for slot in slots {
            let Some(group) = &mut groups[slot as usize] else { continue };
            let state = self.function.state_of(group)?.into_iter();
            let state = RecordBatch::try_from_iter_with_nullable(state.map(|c| ("", c, true)))?;
            match &mut writer {
                Some(writer) => writer,
                none => none.insert(StreamWriter::try_new(Vec::new(), state.schema_ref())?),
            }
            .write(&state)?;
        }
        let states = writer.map(StreamWriter::into_inner).transpose()?;
        snapshot::to_bytes(&(used, states))
    }

    fn restore(&mut self, saved: &[u8]) -> Result<()> {
        let (used, states): (Vec<bool>, Option<&[u8]>) = snapshot::from_bytes(saved)?;
        (self.groups, self.sizes, self.total_size) = Default::default();
        self.resize(used.len());
        let Some(states) = states else { return Ok(()) };
        let slots = (0..used.len()).filter(|&slot| used[slot]);
        for (slot, state) in slots.zip(StreamReader::try_new(states, None)?) {
            self.groups.get_mut()[slot] = Some(self.function.group_from(state?.columns())?);
            self.measure(slot);
        }
        Ok(())
    }
}
