import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.List;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.util.Bytes;

/** Fills the HBase table `users`, scans it, and upsets its first region: an order on each line of stdin. */
public class Users {
  static final TableName USERS = TableName.valueOf("users");
  static final byte[] FAMILY = Bytes.toBytes("user"), DT = Bytes.toBytes("dt"), DID_DT = Bytes.toBytes("did_dt");
  static final byte[] DAY = Bytes.toBytes("20180120"), OTHER = Bytes.toBytes("20170101");

  static byte[] key(int number) {
    return Bytes.toBytes(String.format("u%08d", number));
  }

  /** Of every four users the first is new by dt, and the second by did_dt. The third has the day in did_dt, but a dt. */
  static void fill(Connection connection, int count, int step) throws Exception {
    var table = TableDescriptorBuilder.newBuilder(USERS).setColumnFamily(ColumnFamilyDescriptorBuilder.of(FAMILY));
    if (connection.getAdmin().tableExists(USERS)) {
      connection.getAdmin().disableTable(USERS);
      connection.getAdmin().deleteTable(USERS);
    }
    connection.getAdmin().createTable(table.build(), new byte[][] {key(count / 2)});
    try (BufferedMutator rows = connection.getBufferedMutator(USERS)) {
      for (int n = 0; n < count; n++) {
        Put row = new Put(key(n)).setDurability(Durability.SKIP_WAL).addColumn(FAMILY, Bytes.toBytes("other"), DAY);
        byte[] day = n / 4 % step == 0 ? DAY : OTHER;
        if (n % 4 != 1) row.addColumn(FAMILY, DT, n % 4 == 0 ? day : OTHER);
        rows.mutate(row.addColumn(FAMILY, DID_DT, n % 4 == 1 || n % 4 == 2 ? day : OTHER));
      }
    }
    connection.getAdmin().flush(USERS);
  }

  static long scan(Connection connection, RegionInfo region) {
    Scan scan = new Scan().addColumn(FAMILY, DT).addColumn(FAMILY, DID_DT).setCacheBlocks(false);
    long rows = 0;
    try (ResultScanner scanner = connection.getTable(USERS).getScanner(scan.withStartRow(region.getStartKey()).withStopRow(region.getEndKey()))) {
      while (scanner.next() != null) rows++;
    } catch (Exception error) {
      throw new RuntimeException(error);
    }
    return rows;
  }

  public static void main(String[] arguments) throws Exception {
    try (Connection connection = ConnectionFactory.createConnection()) {
      Admin admin = connection.getAdmin();
      var orders = new BufferedReader(new InputStreamReader(System.in));
      for (String line; (line = orders.readLine()) != null; ) {
        String[] words = line.split(" ");
        List<RegionInfo> regions = words[0].equals("fill") ? List.of() : admin.getRegions(USERS);
        long rows = 0;
        switch (words[0]) {
          case "fill" -> fill(connection, Integer.parseInt(words[1]), words.length > 2 ? Integer.parseInt(words[2]) : 1);
          case "scan" -> rows = regions.parallelStream().mapToLong(region -> scan(connection, region)).sum();
          case "expire" -> Thread.sleep(3500);
          case "move" -> {
            var from = connection.getRegionLocator(USERS).getRegionLocation(key(0), true).getServerName();
            var to = admin.getRegionServers().stream().filter(server -> !server.equals(from)).findFirst().get();
            admin.move(regions.get(0).getEncodedNameAsBytes(), to);
          }
          case "split" -> admin.splitRegionAsync(regions.get(0).getRegionName(), key(2000)).get();
          case "merge" -> admin.mergeRegionsAsync(regions.stream().map(RegionInfo::getRegionName).toArray(byte[][]::new), false).get();
          default -> throw new IllegalArgumentException(line);
        }
        System.out.println("done " + rows);
      }
    }
  }
}
