//! Text output, as Hadoop's `TextOutputFormat` writes it.

use crate::types::ToText;
use crate::{Result, Sink, SinkWriter, Stage, Task};

/// A folder with one file of `key<TAB>value` lines for each task. A side that is `()` is left out, with the tab.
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
