import java.io.*;
import java.nio.file.Files;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.*;
import org.apache.hadoop.io.*;
import org.apache.hadoop.io.SequenceFile.*;
import org.apache.hadoop.io.compress.*;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.lib.*;
import org.apache.hadoop.util.*;

/** What Hadoop's own classes make of the tests' input. Each answer is a file in the working folder. */
public class Oracle {
  static final Configuration conf = new Configuration();

  public static void main(String[] args) throws Exception {
    List<String> lines = Files.readAllLines(new File(args[1]).toPath());
    switch (args[0]) {
      case "keys" -> keys(lines, Files.readAllLines(new File(args[2]).toPath()));
      case "write" -> write(lines, Arrays.copyOfRange(args, 2, args.length));
      default -> shell(lines);
    }
  }

  static void answer(String name, String text) throws IOException {
    Files.writeString(new File(name).toPath(), text);
  }

  static byte[] serialised(String key) {
    return Arrays.copyOf(WritableUtils.toByteArray(new Text(key)), 1 + new Text(key).getLength());
  }

  /** Each spec is the partitioner's options, a bar, and the comparator's. Writes three sorted parts for each. */
  static void keys(List<String> keys, List<String> specs) throws IOException {
    for (int n = 0; n < specs.size(); n++) {
      JobConf job = new JobConf(false);
      job.set("mapreduce.map.output.key.field.separator", ":");
      job.set("mapreduce.partition.keypartitioner.options", specs.get(n).split("\\|")[0]);
      job.set("mapreduce.partition.keycomparator.options", specs.get(n).split("\\|")[1]);
      var partitioner = new KeyFieldBasedPartitioner<Text, Text>();
      var comparator = new KeyFieldBasedComparator<Text, Text>();
      partitioner.configure(job);
      comparator.configure(job);
      List<String> sorted = new ArrayList<>(keys);
      sorted.sort((a, b) -> {
        byte[] x = serialised(a), y = serialised(b);
        return comparator.compare(x, 0, x.length, y, 0, y.length);
      });
      String[] parts = {"", "", ""};
      for (String key : sorted) parts[partitioner.getPartition(new Text(key), null, 3)] += key + "\t\n";
      answer("theirs" + n, String.join("-\n", parts));
    }
  }

  /** Writes the lines, under their numbers, in every form with each of the codecs, and as compressed text. */
  static void write(List<String> lines, String[] codecs) throws Exception {
    for (String name : codecs) {
      Class<?> type = Class.forName("org.apache.hadoop.io.compress." + name + "Codec");
      var codec = (CompressionCodec) ReflectionUtils.newInstance(type, conf);
      for (CompressionType form : CompressionType.values()) {
        Path path = new Path(new File("theirs/" + name + "-" + form).getAbsoluteFile().toURI());
        conf.setInt("io.seqfile.compress.blocksize", 50_000);
        try (var writer = SequenceFile.createWriter(conf, SequenceFile.Writer.file(path),
            SequenceFile.Writer.keyClass(LongWritable.class), SequenceFile.Writer.valueClass(Text.class),
            SequenceFile.Writer.compression(form, form == CompressionType.NONE ? null : codec))) {
          for (int n = 0; n < lines.size(); n++) writer.append(new LongWritable(n), new Text(lines.get(n)));
        }
      }
      try (var out = codec.createOutputStream(new FileOutputStream("theirs/text" + codec.getDefaultExtension()))) {
        out.write((String.join("\n", lines) + "\n").getBytes("UTF-8"));
      }
    }
  }

  /** Runs `hadoop fs` commands, and writes each one's exit status, stdout and stderr. */
  static void shell(List<String> commands) throws Exception {
    for (int n = 0; n < commands.size(); n++) {
      var printed = new ByteArrayOutputStream();
      System.setOut(new PrintStream(printed, true, "UTF-8"));
      System.setErr(System.out);
      int status = ToolRunner.run(conf, new FsShell(), commands.get(n).split(" "));
      answer("theirs" + n, (status & 255) + "\n" + printed.toString("UTF-8"));
    }
  }
}
