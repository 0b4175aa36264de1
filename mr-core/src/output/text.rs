//! Text output, as Hadoop's `TextOutputFormat` writes it.

use crate::types::ToText;
use crate::{Result, Sink, SinkWriter, Stage, Task};

/// A folder with one file of `key<TAB>value` lines for each task. A side that is `()` is left out, with the tab.
///
/// ```
/// # use mr_api::{prelude::*, test};
/// # use std::fs;
/// # let here = tempfile::tempdir()?;
/// # std::env::set_current_dir(&here)?;
/// # struct Words;
/// # impl Mapper for Words {
/// #     type In = String;
/// #     type Key = String;
/// #     type Value = u64;
/// #     fn map(&mut self, line: &str, out: &mut impl Emit<String, u64>) -> Result {
/// #         line.split(' ').try_for_each(|word| out.emit(word, 1))
/// #     }
/// # }
/// # #[derive(Serialize, Deserialize)]
/// # struct Split;
/// # impl Job for Split {
/// #     const NAME: &str = "example";
/// fn plan(&self, plan: &mut Plan) {
///     let counts = plan.dataset(Hashed).parts(9);
///     plan.map(Lines::new("in").utf8(), Words, &counts);
///     plan.reduce(&counts, Fold::new(Sum), &Text::new("out").lazy());
/// }
/// # }
///
/// fs::write("in", "be be")?;
/// assert_eq!(test::run(Split)?.get(Counter::FILES_WRITTEN), 1);
/// assert!(fs::exists("out/_SUCCESS")?);
/// # Result::Ok(())
/// ```
#[derive(Clone)]
pub struct Text {
    folder: String,
    lazy: bool,
    separator: Option<Vec<u8>>,
}

impl Text {
    /// Writes to `folder`, which must not exist. It appears, with `_SUCCESS`, when the whole run has succeeded.
    pub fn new(folder: impl Into<String>) -> Text {
        Text { folder: folder.into(), lazy: false, separator: None }
    }

    /// Leaves out the part files of tasks that emit nothing.
    pub fn lazy(self) -> Text {
        Text { lazy: true, ..self }
    }
}

impl<K: ToText, V: ToText> Sink<K, V> for Text {
    type Writer = Text;

    fn declare(&self, stage: &mut Stage) {
        stage.output(&self.folder);
    }

    fn open(self, task: &mut Task) -> Result<Text> {
        if !self.lazy {
            task.part()?;
        }
        Ok(Text { separator: task.config().get_exact(crate::config::OUTPUT_SEPARATOR).map(String::into_bytes), ..self })
    }
}

impl<K: ToText, V: ToText> SinkWriter<K, V> for Text {
    #[inline(always)]
    fn write(&mut self, key: K::Ref<'_>, value: V::Ref<'_>, task: &mut Task) -> Result {
        if K::ABSENT && V::ABSENT {
            return Ok(());
        }
        task.part()?.write_with(|line| {
            K::write_text(&key, line)?;
            if !K::ABSENT && !V::ABSENT {
                match &self.separator {
                    None => line.push(b'\t'),
                    Some(separator) => line.extend_from_slice(separator),
                }
            }
            V::write_text(&value, line)?;
            line.push(b'\n');
            Ok(())
        })
    }
}
