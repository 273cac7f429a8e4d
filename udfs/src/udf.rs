//! The functions as DataFusion UDFs.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::DataType;
use datafusion_common::{Result, plan_datafusion_err};
use datafusion_expr::registry::FunctionRegistry;
use datafusion_expr::{
    ColumnarValue, DocSection, Documentation, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};

use crate::types::canonical;
use crate::{Call, Function, all};

/// The names under which [`register_as`] adds the functions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Naming<'a> {
    /// Their own names, leaving out each function whose name is taken.
    WhereFree,
    /// A prefix and their own names: `"ksql_"` gives `ksql_substring`.
    Prefixed(&'a str),
    /// Their own names, in place of any scalar function that has the same one.
    Replacing,
}

/// Adds each function whose name `registry` lacks. A `SessionContext` is a registry.
pub fn register(registry: &mut dyn FunctionRegistry) -> Result<()> {
    register_as(registry, Naming::WhereFree)
}

/// Adds the functions to `registry`, in lower case as DataFusion's SQL looks them up.
pub fn register_as(registry: &mut dyn FunctionRegistry, naming: Naming) -> Result<()> {
    let taken = [
        registry.udfs(),
        registry.udafs(),
        registry.udwfs(),
        registry.higher_order_function_names(),
    ];
    let prefix = if let Naming::Prefixed(prefix) = naming { prefix } else { "" };
    for function in all() {
        let name = [prefix, function.name].concat().to_lowercase();
        if naming != Naming::WhereFree || !taken.iter().any(|names| names.contains(&name)) {
            registry.register_udf(Arc::new(function.udf(name)))?;
        }
    }
    Ok(())
}

impl Function {
    /// This function as a DataFusion UDF called `name`.
    ///
    /// It takes any Arrow type that has a [SQL type](canonical). A row that fails is NULL.
    pub fn udf(&'static self, name: impl Into<String>) -> ScalarUDF {
        let is_volatile = self.bind(&[]).is_ok_and(|call| call.volatile);
        let section = DocSection { include: true, label: self.family.title(), description: None };
        ScalarUDF::new_from_impl(Udf {
            function: self,
            name: name.into(),
            signature: Signature::user_defined(if is_volatile {
                Volatility::Volatile
            } else {
                Volatility::Immutable
            }),
            documentation: Documentation::builder(section, self.description, self.syntax)
                .with_sql_example(self.example)
                .build(),
            calls: Mutex::default(),
        })
    }
}

#[derive(Debug)]
struct Udf {
    function: &'static Function,
    name: String,
    signature: Signature,
    documentation: Documentation,
    /// Kept by argument types, so that what a kernel compiles outlives a batch.
    calls: Mutex<HashMap<Vec<DataType>, Call>>,
}

impl Udf {
    fn bind(&self, arguments: &[DataType]) -> Result<Call> {
        let sql_type = |given| {
            canonical(given)
                .ok_or_else(|| plan_datafusion_err!("{} does not accept {given}", self.name))
        };
        let mut types = arguments.iter().map(sql_type).collect::<Result<Vec<_>>>()?;
        let mut bound = self.function.bind(&types);
        // DataFusion's integer literals are BIGINT, where ksqlDB's are INT. Counts and positions
        // come last, so narrowing from the right leaves the value in `round(id, 2)` whole.
        for index in (0..types.len()).rev() {
            if bound.is_err() && types[index] == DataType::Int64 {
                types[index] = DataType::Int32;
                bound = self.function.bind(&types).or(bound);
            }
        }
        bound.map_err(|error| plan_datafusion_err!("{error}"))
    }

    fn kept_call(&self, arguments: Vec<DataType>) -> Result<Call> {
        let mut calls = self.calls.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(call) = calls.get(&arguments) {
            return Ok(call.clone());
        }
        let call = self.bind(&arguments)?;
        Ok(calls.entry(arguments).or_insert(call).clone())
    }
}

impl ScalarUDFImpl for Udf {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        Ok(self.bind(arguments)?.parameters)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(self.bind(arguments)?.return_type)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let kernel =
            self.kept_call(call.args.iter().map(ColumnarValue::data_type).collect())?.kernel;
        Ok(ColumnarValue::Array(kernel(&call.args, call.number_rows)?.values))
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.documentation)
    }
}

impl PartialEq for Udf {
    fn eq(&self, other: &Self) -> bool {
        (self.function.name, &self.name) == (other.function.name, &other.name)
    }
}

impl Eq for Udf {}

impl Hash for Udf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
