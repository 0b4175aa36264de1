package com.fz.filter.keytype;

import java.io.DataInput;
import java.io.DataOutput;
import java.io.IOException;
import java.util.Arrays;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.SequenceFile;
import org.apache.hadoop.io.Writable;

/** The value of user-vectors' files. As a program, it prints the files that it is given. */
public class DoubleArrIntWritable implements Writable {
  private int label;
  private double[] vector;

  @Override
  public void readFields(DataInput in) throws IOException {
    label = in.readInt();
    vector = new double[in.readInt()];
    for (int at = 0; at < vector.length; at++) vector[at] = in.readDouble();
  }

  @Override
  public void write(DataOutput out) throws IOException {
    out.writeInt(label);
    out.writeInt(vector.length);
    for (double number : vector) out.writeDouble(number);
  }

  public static void main(String[] files) throws IOException {
    for (String file : files) {
      try (var reader = new SequenceFile.Reader(new Configuration(), SequenceFile.Reader.file(new Path(file)))) {
        System.out.println(reader.getCompressionType() + " " + reader.getCompressionCodec().getClass().getSimpleName());
        IntWritable id = new IntWritable();
        for (var user = new DoubleArrIntWritable(); reader.next(id, user); ) {
          if (user.label != -1) throw new IOException("the label is " + user.label);
          System.out.println(id + " " + Arrays.toString(user.vector));
        }
      }
    }
  }
}
