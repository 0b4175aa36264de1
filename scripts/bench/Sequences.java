import java.io.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.*;
import org.apache.hadoop.io.*;
import org.apache.hadoop.util.LineReader;

/** `write TEXT FILE` or `read FILE`, with Hadoop's own classes and no checksum files. Prints the seconds. */
public class Sequences {
  public static void main(String[] args) throws Exception {
    Configuration conf = new Configuration(false);
    var disk = org.apache.hadoop.fs.FileSystem.getLocal(conf).getRaw();
    Text line = new Text();
    LongWritable offset = new LongWritable();
    long start = System.nanoTime();
    if (args[0].equals("write")) {
      try (var lines = new LineReader(new FileInputStream(args[1]), 1 << 17);
          var out = disk.create(new Path(args[2]), true, 1 << 17);
          var writer = SequenceFile.createWriter(conf, SequenceFile.Writer.stream(out),
              SequenceFile.Writer.keyClass(LongWritable.class), SequenceFile.Writer.valueClass(Text.class),
              SequenceFile.Writer.compression(SequenceFile.CompressionType.NONE))) {
        for (int length; (length = lines.readLine(line)) > 0; offset.set(offset.get() + length)) writer.append(offset, line);
      }
    } else {
      try (var reader = new SequenceFile.Reader(conf, SequenceFile.Reader.stream(disk.open(new Path(args[1]), 1 << 17)),
          SequenceFile.Reader.length(new File(args[1]).length()))) {
        while (reader.next(offset, line)) {}
      }
    }
    System.out.println((System.nanoTime() - start) / 1e9);
  }
}
