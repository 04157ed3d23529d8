//! Makes a module of closures, and carries values and errors across.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyCapsule};
use pyo3::{IntoPyObjectExt, ffi};
use spectuner_mpi::{Error, cluster};
use std::any::Any;
use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::sync::Arc;

static mut SLOTS: [ffi::PyModuleDef_Slot; 2] = [
    ffi::PyModuleDef_Slot { slot: ffi::Py_mod_exec, value: fill as *mut _ },
    ffi::PyModuleDef_Slot { slot: 0, value: null_mut() },
];

static mut DEFINITION: ffi::PyModuleDef = ffi::PyModuleDef {
    m_base: ffi::PyModuleDef_HEAD_INIT,
    m_name: c"spectuner_mpi._core".as_ptr(),
    m_doc: c"The compiled part of spectuner_mpi.".as_ptr(),
    m_size: 0,
    m_methods: null_mut(),
    m_slots: (&raw mut SLOTS).cast(),
    m_traverse: None,
    m_clear: None,
    m_free: None,
};

/// What Python looks for when it imports the module.
#[unsafe(export_name = "PyInit__core")]
extern "C" fn start() -> *mut ffi::PyObject {
    // SAFETY: the definition lives for ever, and only Python touches it.
    unsafe { ffi::PyModuleDef_Init(&raw mut DEFINITION) }
}

extern "C" fn fill(module: *mut ffi::PyObject) -> c_int {
    Python::attach(|py| {
        // SAFETY: Python passes the module that it has made from the definition.
        let module = Module(unsafe { Bound::from_borrowed_ptr(py, module).cast_into_unchecked() });
        crate::define(&module).map_err(|error| error.restore(py)).map_or(-1, |()| 0)
    })
}

pub struct Module<'py>(pub Bound<'py, PyModule>);

/// A tuple, with an item for each of a function's arguments.
pub trait Arguments: for<'a, 'py> FromPyObject<'a, 'py, Error = PyErr> + Send + 'static {}
impl<T: for<'a, 'py> FromPyObject<'a, 'py, Error = PyErr> + Send + 'static> Arguments for T {}

pub trait Answer: for<'py> IntoPyObject<'py> + Send + 'static {}
impl<T: for<'py> IntoPyObject<'py> + Send + 'static> Answer for T {}

impl Module<'_> {
    /// Adds a function that holds the GIL.
    pub fn short<A: Arguments, R: Answer>(
        &self,
        name: &'static CStr,
        function: impl Fn(Python, A) -> PyResult<R> + Send + Sync + 'static,
    ) -> PyResult<()> {
        self.0.add_function(PyCFunction::new_closure(self.0.py(), Some(name), None, move |args, _| {
            function(args.py(), args.extract()?)?.into_py_any(args.py())
        })?)
    }

    /// Adds a function that lets other Python threads run, and whose errors and panics become the package's exceptions.
    pub fn long<A: Arguments, R: Answer>(
        &self,
        name: &'static CStr,
        function: fn(A) -> anyhow::Result<R>,
    ) -> PyResult<()> {
        self.short(name, move |py, args| detached(py, || function(args)))
    }

    /// Adds a function of no arguments.
    pub fn constant<R: Answer>(&self, name: &'static CStr, function: fn() -> R) -> PyResult<()> {
        let call =
            PyCFunction::new_closure(self.0.py(), Some(name), None, move |args, _| function().into_py_any(args.py()));
        self.0.add_function(call?)
    }
}

pub fn detached<R: Send>(py: Python, work: impl FnOnce() -> anyhow::Result<R> + Send) -> PyResult<R> {
    py.detach(|| cluster::catching(work)).or_else(|error| {
        let error = Error::from(error);
        let exception = (format!("{:?}", error.kind()), error.to_string());
        Err(PyErr::from_value(py.import("spectuner_mpi.errors")?.call_method1("of_kind", exception)?))
    })
}

/// A Rust value that Python holds, and cannot look into.
pub struct Handle<T>(pub Arc<T>);

type Held = Arc<dyn Any + Send + Sync>;
const CAPSULE: &CStr = c"spectuner_mpi.handle";

impl<T> Handle<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<'py, T: Any + Send + Sync> IntoPyObject<'py> for Handle<T> {
    type Target = PyCapsule;
    type Output = Bound<'py, PyCapsule>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        PyCapsule::new_with_value::<Held>(py, self.0, CAPSULE)
    }
}

impl<T: Any + Send + Sync> FromPyObject<'_, '_> for Handle<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let pointer = object.cast::<PyCapsule>()?.pointer_checked(Some(CAPSULE))?;
        // SAFETY: every capsule of this name holds a `Held`, and this one lives while it is borrowed.
        let held = unsafe { pointer.cast::<Held>().as_ref() }.clone();
        held.downcast().map(Self).map_err(|_| PyTypeError::new_err("a handle of another kind"))
    }
}
