//! Reduction operations.

use weft_datatype::{Builtin, Op, Reduction};

use crate::datatype;
use crate::prelude::*;

/// What an operation handle stands for.
#[derive(Clone, Copy)]
pub enum Operation {
    Builtin(Builtin),
    User { function: UserFunction, commutative: bool },
}

#[derive(Clone, Copy)]
pub enum UserFunction {
    Narrow(MPI_User_function),
    Wide(MPI_User_function_c),
}

impl Kind for MPI_Op {
    type Object = Operation;
    const ERROR: c_int = MPI_ERR_OP;
}

/// Makes the predefined handles valid.
pub fn start() {
    for (handle, builtin) in [
        (MPI_SUM, Builtin::Sum),
        (MPI_PROD, Builtin::Product),
        (MPI_MIN, Builtin::Min),
        (MPI_MAX, Builtin::Max),
        (MPI_BAND, Builtin::BitAnd),
        (MPI_BOR, Builtin::BitOr),
        (MPI_BXOR, Builtin::BitXor),
        (MPI_LAND, Builtin::LogicalAnd),
        (MPI_LOR, Builtin::LogicalOr),
        (MPI_LXOR, Builtin::LogicalXor),
        (MPI_MINLOC, Builtin::MinLoc),
        (MPI_MAXLOC, Builtin::MaxLoc),
        (MPI_REPLACE, Builtin::Replace),
        (MPI_NO_OP, Builtin::NoOp),
    ] {
        handle::define(handle, Operation::Builtin(builtin));
    }
}

/// Checks a collective's operation and datatype. The result outlives both handles.
pub fn reduction(op: Arg<MPI_Op>, datatype: Arg<MPI_Datatype>) -> Result<Reduction> {
    op.check(|op| {
        let stores = matches!(op, MPI_REPLACE | MPI_NO_OP);
        ensure!(!stores, MPI_ERR_OP, "MPI_REPLACE and MPI_NO_OP are only for one-sided calls");
        Ok(())
    })?;
    bind(op, datatype)
}

fn bind(op: Arg<MPI_Op>, datatype: Arg<MPI_Datatype>) -> Result<Reduction> {
    let datatype = datatype::committed(datatype)?;
    op.check(|op| -> Result<_> {
        let op = match *handle::get(op)? {
            Operation::Builtin(builtin) => Op::Builtin(builtin),
            Operation::User { function, commutative } => function.on(datatype, commutative),
        };
        Ok(op.bind(&datatype)?)
    })
}

impl UserFunction {
    fn on(self, datatype: Ref<MPI_Datatype>, commutative: bool) -> Op {
        let (original, object) = (datatype.handle(), datatype.share());
        Op::user(commutative, move |input, inout, count| {
            // The program may have freed its handle since, yet the function may ask about the type.
            let freed = handle::find(original).is_none();
            let stand_in = freed.then(|| handle::insert(object.clone()).ok()).flatten();
            let datatype = stand_in.unwrap_or(original);
            // SAFETY: A reduction passes `count` elements of the datatype that it was bound to.
            unsafe { self.call(input.cast_mut(), inout, count, datatype, object.extent()) };
            let _ = stand_in.map(handle::remove);
        })
    }

    /// # Safety
    /// Both pointers must be to `count` elements of `datatype`, whose extent is `extent`.
    unsafe fn call(
        self,
        input: *mut u8,
        inout: *mut u8,
        count: usize,
        mut datatype: MPI_Datatype,
        extent: isize,
    ) {
        let most = if let Self::Narrow(_) = self { c_int::MAX as usize } else { usize::MAX };
        for done in (0..count).step_by(most) {
            let [input, inout] =
                [input, inout].map(|base| base.wrapping_offset(done as isize * extent).cast());
            let len = most.min(count - done);
            // SAFETY: The user gave this function to be called with such arguments.
            unsafe {
                match self {
                    Self::Narrow(function) => {
                        function(input, inout, &mut (len as c_int), &mut datatype)
                    }
                    Self::Wide(function) => {
                        function(input, inout, &mut (len as i64), &mut datatype)
                    }
                }
            }
        }
    }

    fn register(self, commutative: bool, op: Out<MPI_Op>) -> Result<()> {
        op.set(handle::insert(Operation::User { function: self, commutative })?);
        Ok(())
    }
}

pub fn mpi_op_create(
    function: Arg<Callback<MPI_User_function>>,
    commute: bool,
    op: Out<MPI_Op>,
) -> Result<()> {
    UserFunction::Narrow(function.check(required)?).register(commute, op)
}

pub fn mpi_op_create_c(
    function: Arg<Callback<MPI_User_function_c>>,
    commute: bool,
    op: Out<MPI_Op>,
) -> Result<()> {
    UserFunction::Wide(function.check(required)?).register(commute, op)
}

pub fn mpi_op_free(op: Arg<Out<MPI_Op>>) -> Result<()> {
    op.check(|op| handle::remove(op.get()))?;
    op.set(MPI_OP_NULL);
    Ok(())
}

pub fn mpi_op_commutative(op: Ref<MPI_Op>, commute: Out<c_int>) -> Result<()> {
    commute.set(match *op {
        Operation::Builtin(builtin) => builtin.is_commutative().into(),
        Operation::User { commutative, .. } => commutative.into(),
    });
    Ok(())
}

pub unsafe fn mpi_reduce_local(
    inbuf: Arg<*const c_void>,
    inoutbuf: Arg<*const c_void>,
    count: usize,
    datatype: Arg<MPI_Datatype>,
    op: Arg<MPI_Op>,
) -> Result<()> {
    let reduction = bind(op, datatype)?;
    let input = datatype::address(inbuf, count, reduction.datatype())?;
    let inout = datatype::address(inoutbuf, count, reduction.datatype())?;
    let apart = input != inout || count == 0;
    ensure!(apart, MPI_ERR_BUFFER, "`inbuf` and `inoutbuf` must be different buffers");
    // SAFETY: The program vouches for both buffers.
    unsafe { reduction.apply(input, inout, count) };
    Ok(())
}
